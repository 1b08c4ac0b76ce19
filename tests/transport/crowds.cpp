// SPDX-License-Identifier: BSD-3-Clause

// Many peers that are refused, or that leave, cost the others nothing.

#include "support/simulation.hpp"
#include "transport/rig.hpp"

namespace rpcrdma::test {

TEST_CASE("refused connections are logged up to a limit, and then counted", "[limits]") {
  std::vector<std::string> lines;
  server_rig rig(simulated_fabric(), {.max_connections = 0},
                 {.log = [&](log_level, std::string_view line) { lines.emplace_back(line); }});
  const auto knock = [&] {
    const client refused(rig.bed.client.engine, rig.bed.client_url(rig.port));
    rig.bed.network->run();
  };
  for (int count = 0; count < 100; ++count)
    knock();
  CHECK(lines.size() == 10);
  CHECK(rig.bed.server.context.count("connections_refused") == 100);
  CHECK(rig.bed.server.context.count("log_lines_suppressed") == 90);

  rig.bed.run_for(std::chrono::seconds(6));
  CHECK_THAT(lines.back(), Catch::Contains("90 more lines"));
  knock();
  CHECK_THAT(lines.back(), Catch::Contains("the limit of 0 connections"));
}

// Time is virtual, and stands still in `run`. An engine that waited for the flush inside a pass
// would have reported each departure by the time that `run` returns.
TEST_CASE("an engine serves others while a device fails to flush connections that have closed") {
  constexpr std::size_t leavers = 20;
  constexpr std::size_t budget = std::size_t{64} << 20U;
  simulation world(1, {.flushing = sim::flushing::never}, budget, budget);
  {
    std::size_t departures = 0;
    const server service(*world.server.engine, "rdma://127.0.0.1:20049", serve_echo,
                         {.on_close = [&](const connection&, const error&) { ++departures; }});
    call_record record;
    std::deque<client> clients;
    for (std::size_t count = 0; count <= leavers; ++count)
      clients.emplace_back(*world.client.engine, service.address());
    world.network.run();
    for (std::size_t index = 0; index < leavers; ++index)
      clients[index].connection().close();
    world.network.run();

    clients.back().call(clients.back().start_call(echo_program, 1, 1), record.handler());
    world.network.run();
    CHECK(record.echoed({}));
    CHECK(departures == 0);
    world.network.run_for(std::chrono::milliseconds(21));
    CHECK(departures == leavers);
  }
  CHECK(world.close().empty());
}

} // namespace rpcrdma::test
