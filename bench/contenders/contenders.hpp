// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"
#include "load/contender.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <cstdint>
#include <memory>

namespace rpcrdma::bench {

enum class contender : std::uint32_t {
  library,     ///< This library, on the fabric of the address.
  tirpc,       ///< libtirpc on TCP. It has one call in flight on a thread, and never spins.
  pipelined,   ///< ONC RPC on TCP, with any depth, batched, and with no copy of a large payload.
  bare_socket, ///< The payload and eight bytes, on the same socket code.
  bare_verbs,  ///< Send, Write and Read, on memory that stays registered. It always spins.
  library_tcp, ///< This library on `tcp://`, beside one of the RDMA fabrics.
};

/// How one end of a contender is set up.
struct setup {
  contender kind = contender::library;
  url address;
  cli::transport_flags transport;
  cli::thread_flags threads;
  workload load{};                  ///< The bare servers are told, since their messages do not say.
  cli::admission_flags admission{}; ///< Each of a server's listeners applies it.
};

requester_factory make_requesters(const setup& client);
/// Listens, or throws.
std::unique_ptr<service> make_service(const setup& server);

// What those two choose from. The library's are in library.hpp.
std::unique_ptr<requester> tirpc_requester(const setup& client, lane& work);
std::unique_ptr<service> tirpc_service(const setup& server);
std::unique_ptr<requester> pipelined_requester(const setup& client, lane& work);
std::unique_ptr<service> pipelined_service(const setup& server);
std::unique_ptr<requester> bare_socket_requester(const setup& client, lane& work);
std::unique_ptr<service> bare_socket_service(const setup& server);
std::unique_ptr<requester> bare_verbs_requester(const setup& client, lane& work);
std::unique_ptr<service> bare_verbs_service(const setup& server);

} // namespace rpcrdma::bench
