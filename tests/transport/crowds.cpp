// SPDX-License-Identifier: BSD-3-Clause

// Many peers that are idle, call all at once, are refused, or leave, cost the others nothing.

#include "simulator/profiles.hpp"
#include "support/simulation.hpp"
#include "support/skip.hpp"
#include "transport/rig.hpp"

namespace rpcrdma::test {
namespace {

constexpr std::size_t default_budget = std::size_t{256} << 20U;

/// The large crowds check figures that are the same in every build. Unoptimised, they take minutes.
bool skips_crowds() {
#ifdef NDEBUG
  return false;
#else
  skip("crowds of a thousand and more, which need an optimised build");
  return true;
#endif
}

/// A server with default options but `max_connections`, and clients whose host has ample memory.
struct crowd {
  crowd(const sim::options& device, std::size_t server_budget, std::size_t count,
        std::uint32_t credits)
      : world(1, device, std::size_t{1} << 40U, server_budget) {
    service.emplace(*world.server.engine, "rdma://127.0.0.1:20049", serve_echo,
                    server_options{.max_connections = count});
    while (clients.size() < count)
      clients.emplace_back(
          *world.client.engine, service->address(),
          client_options{.transport = {.credits = credits}, .reconnect_attempts = 0});
    world.network.run_in_rounds();
  }
  crowd(const crowd&) = delete;
  crowd& operator=(const crowd&) = delete;
  ~crowd() {
    CHECK(world.server.context.count("connections_closed") == 0);
    CHECK(world.network.refusals() == std::vector<std::string>());
    // The newest first, since the simulator looks for each among all that are left.
    while (!clients.empty())
      clients.pop_back();
    service.reset();
    CHECK(world.close() == "");
  }

  /// Each client sends its whole grant while the server is busy elsewhere. The grant is one call
  /// until the first reply. Returns how many calls were made.
  std::size_t call_all_at_once(const byte_string& arguments) {
    std::size_t made = 0;
    std::size_t echoed = 0;
    world.network.pause(*world.server.engine);
    for (client& each : clients)
      for (std::uint32_t left = each.connection().credits(); left != 0; --left, ++made) {
        message call = each.start_call(echo_program, 1, 1);
        call.append(arguments);
        each.call(std::move(call), [&](const error& failure, reply answer) {
          echoed += !failure && answer.body().size() == 24 + arguments.size() ? 1 : 0;
        });
      }
    world.network.run_in_rounds();
    world.network.pause(*world.server.engine, false);
    world.network.run_in_rounds();
    CHECK(echoed == made);
    return made;
  }

  simulation world;
  std::optional<server> service;
  std::deque<client> clients;
};

} // namespace

TEST_CASE("a server with the default budget takes 10,000 connections, and serves each", "[crowd]") {
  if (skips_crowds())
    return;
  constexpr std::size_t count = 10'000;
  // A ConnectX, which also pins a send queue for each.
  crowd many(sim::profiles.front(), default_budget, count, 2);
  CHECK(many.call_all_at_once({}) == count);
  CHECK(many.world.network.live().receive_queues == 2);
}

TEST_CASE("on iWARP, where each has a ring, the default budget holds 1,300 connections",
          "[crowd]") {
  if (skips_crowds())
    return;
  constexpr std::size_t count = 1300;
  crowd many({.windows = false, .iwarp = true}, default_budget, count, 2);
  CHECK(many.call_all_at_once({}) == count);
}

TEST_CASE("1,000 connections each send their whole grant at the same moment", "[crowd]") {
  if (skips_crowds())
    return;
  constexpr std::size_t count = 1000;
  constexpr std::size_t under_8_mib_locked = std::size_t{7} << 20U;
  const auto [is_iwarp, budget] = GENERATE_COPY(table<bool, std::size_t>(
      {{false, default_budget}, {false, under_8_mib_locked}, {true, default_budget}}));
  CAPTURE(is_iwarp, budget);
  crowd many({.windows = !is_iwarp, .iwarp = is_iwarp}, budget, count, 64);
  REQUIRE(many.call_all_at_once({}) == count);
  if (!is_iwarp)
    CHECK(many.world.server.context.count("memory_registered_bytes") <= count * 8 * 1024);

  // Each reply is too long to go inside its work request, and so needs a Send buffer.
  const std::size_t made = many.call_all_at_once(patterned(300));
  CHECK((is_iwarp ? made > 8 * count : made == 64 * count));
  CHECK((many.world.network.delayed_sends() != 0) == !is_iwarp);
}

TEST_CASE("a call within the grant is not lost when it finds a shared receive queue empty",
          "[8166-05]") {
  constexpr std::size_t count = 80;
  const bool short_of_memory = GENERATE(false, true);
  CAPTURE(short_of_memory);
  crowd some({}, short_of_memory ? std::size_t{2} << 20U : default_budget, count, 64);
  REQUIRE(some.call_all_at_once({}) == count);
  CHECK(some.call_all_at_once(patterned(300)) == 64 * count);
  CHECK(some.world.network.delayed_sends() != 0);
}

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
  simulation world(1, {.max_shared_receives = 0, .flushing = sim::flushing::never}, budget, budget);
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
