// SPDX-License-Identifier: BSD-3-Clause
#include "contenders/contenders.hpp"

#include "contenders/library.hpp"

namespace rpcrdma::bench {

requester_factory make_requesters(const setup& client) {
  const auto with = [&client](auto* make) -> requester_factory {
    return [client, make](lane& work) { return make(client, work); };
  };
  switch (client.kind) {
  case contender::library:
  case contender::library_tcp:
    return library_requesters(client);
  case contender::tirpc:
    return with(tirpc_requester);
  case contender::pipelined:
    return with(pipelined_requester);
  case contender::bare_socket:
    return with(bare_socket_requester);
  case contender::bare_verbs:
    return with(bare_verbs_requester);
  }
  throw exception(errc::bad_option, "no such contender");
}

std::unique_ptr<service> make_service(const setup& server) {
  switch (server.kind) {
  case contender::library:
    return std::make_unique<library_service>(server);
  case contender::library_tcp: {
    setup on_tcp = server;
    on_tcp.address.scheme = scheme::tcp;
    return std::make_unique<library_service>(on_tcp);
  }
  case contender::tirpc:
    return tirpc_service(server);
  case contender::pipelined:
    return pipelined_service(server);
  case contender::bare_socket:
    return bare_socket_service(server);
  case contender::bare_verbs:
    return bare_verbs_service(server);
  }
  throw exception(errc::bad_option, "no such contender");
}

} // namespace rpcrdma::bench
