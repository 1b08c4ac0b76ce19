// SPDX-License-Identifier: BSD-3-Clause
#include "program/commands.hpp"
#include "program/results.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::bench {

void run(run_options options) {
  setup& client = options.client;
  if (client.load.op == operation::null)
    client.load.size = 0;
  client.load.connections = std::max(client.load.connections, client.threads.threads);
  client.load.validate(client.transport.connection.max_payload);
  const round_result result = run_round({client.load, client.threads.threads, client.threads.cpus,
                                         std::chrono::duration<double>(options.warm_up),
                                         std::chrono::duration<double>(options.seconds)},
                                        make_requesters(client));
  fmt::print("{}", options.json ? to_json(client, result) : to_text(client, result));
}

} // namespace rpcrdma::bench
