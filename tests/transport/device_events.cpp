// SPDX-License-Identifier: BSD-3-Clause
// Failures that no completion reports: asynchronous events, and a peer whose host has vanished.

#include "support/mentions.hpp"
#include "transport/rig.hpp"

namespace rpcrdma::test {

using namespace std::chrono_literals;

TEST_CASE(
    "a device that fails with no completion fails its calls at once, and the client comes back") {
  using sim::fault;
  const auto [what, words] = GENERATE(table<fault, const char*>(
      {{fault::device_fatal, "sim0 reported DEVICE_FATAL"},
       {fault::port_down, "sim0 reported PORT_ERR: the port has gone down"},
       {fault::queue_pair_fatal, "sim0 reported QP_FATAL"},
       {fault::completion_error, "sim0 reported CQ_ERR"},
       {fault::failed_poll, "polling a completion queue on sim0 failed"}}));
  const auto seed = GENERATE(range(std::uint64_t{1}, std::uint64_t{7}));
  CAPTURE(what, seed);
  pair_rig rig(simulated_fabric(), {.transport = with_echo_binding()},
               {.transport = with_echo_binding()}, {}, seed);
  rig.warm_up();
  const byte_string arguments = echo_arguments({20000});
  rig.hold = true;
  const call_record& struck = rig.start(arguments);
  rig.wait([&] { return !rig.held.empty(); });

  rig.bed.network->inject(what);
  REQUIRE(rig.bed.run_until([&] { return struck.done() && rig.closed_by; }, 50ms));
  CHECK(struck.failure.may_have_run());
  // A fault of one queue strikes either end, and the other then sees its peer go.
  CHECK((mentions(struck.failure, words) || mentions(rig.closed_by, words)));
  CHECK(rig.bed.network->live().open_keys == 0);

  rig.hold = false;
  const call_record& waiting = rig.start(arguments);
  rig.bed.run_for(300ms);
  rig.bed.network->restore_device();
  rig.wait([&] { return waiting.done(); });
  CHECK(waiting.echoed(arguments));
}

TEST_CASE("a lost RTU does not hold up the first call") {
  server_rig rig(simulated_fabric(), {});
  rig.bed.network->inject(sim::fault::lost_rtu);
  caller calling;
  calling.ours.emplace(rig.bed.client.engine, rig.bed.client_url(rig.port));
  const call_record& first = calling.start(echo_arguments({}));
  CHECK(rig.bed.run_until([&] { return first.done(); }, 1ms));
  CHECK(first.echoed(echo_arguments({})));
  CHECK(rig.bed.network->incidents().at(0).what == "lost RTU");
}

TEST_CASE("by default a server frees a vanished client within 3 minutes") {
  const bool iwarp = GENERATE(false, true);
  const auto idle = GENERATE(0s, 39s, 41s, 81s, 121s, 1000s);
  CAPTURE(iwarp, idle.count());
  pair_rig rig(simulated_fabric(registration::region, {.iwarp = iwarp}));
  rig.warm_up();
  rig.bed.run_for(idle);
  REQUIRE(rig.accepted.is_open());
  rig.bed.network->freeze(rig.bed.client.engine);
  REQUIRE(rig.bed.run_until([&] { return bool(rig.closed_by); }, 121s));
  CHECK(rig.closed_by == errc::connection_lost);
  CHECK(mentions(rig.closed_by, "the peer's host has stopped answering"));
  CHECK(rig.bed.server.context.count("memory_registered_bytes") == 0);
}

TEST_CASE("peer_timeout sets that time, for a client too, or turns the probes off") {
  const auto timeout =
      GENERATE(as<std::chrono::milliseconds>(), 1s, 600s, std::chrono::milliseconds::max());
  pair_rig rig(simulated_fabric(), {.transport = {.peer_timeout = timeout}});
  rig.warm_up();
  const connection first = rig.ours->connection();
  rig.bed.network->freeze(rig.bed.server.engine);
  const std::chrono::milliseconds limit = std::min<std::chrono::milliseconds>(timeout, 24h);
  rig.bed.run_for(limit / 2);
  CHECK(first.is_open());
  rig.bed.run_for(limit / 2 + 1ms);
  CHECK(first.is_open() == (timeout > 24h));
}

TEST_CASE("a server that is held up while many probes are answered keeps every connection") {
  server_rig rig(simulated_fabric(), {.transport = {.credits = 2}});
  std::deque<client> crowd;
  while (crowd.size() < 100)
    crowd.emplace_back(rig.bed.client.engine, rig.bed.client_url(rig.port),
                       client_options{.transport = {.credits = 2, .peer_timeout = 24h}});
  rig.settle();
  // The probes leave after 40 s, and are answered only once the server's engine has stopped.
  rig.bed.network->freeze(rig.bed.client.engine);
  rig.bed.run_for(41s);
  rig.bed.network->pause(rig.bed.server.engine);
  rig.bed.network->freeze(rig.bed.client.engine, false);
  rig.bed.run_for(60s);
  rig.bed.network->pause(rig.bed.server.engine, false);
  rig.settle();
  CHECK(rig.bed.server.context.count("connections_opened") == 100);
  CHECK(rig.bed.server.context.count("connections_closed") == 0);
}

TEST_CASE("a client that is only idle keeps its connection and its callbacks") {
  const bool iwarp = GENERATE(false, true);
  pair_rig rig(simulated_fabric(registration::region, {.iwarp = iwarp}),
               {.on_callback = serve_echo});
  rig.warm_up();
  rig.bed.run_for(24h);
  // Its adapter answers the probes, even while its program does not run.
  rig.bed.network->pause(rig.bed.client.engine);
  rig.bed.run_for(24h);
  rig.bed.network->pause(rig.bed.client.engine, false);

  call_record callback;
  message call(wire::call_header{7, echo_program, 1, 1});
  call.append(echo_arguments({}));
  rig.accepted.call(std::move(call), {}, callback.handler());
  CHECK(rig.finish(callback).echoed(echo_arguments({})));
  CHECK(rig.bed.server.context.count("connections_opened") == 1);
  CHECK(rig.bed.client.context.count("messages_dropped") == 0);
  CHECK(rig.bed.network->refusals().empty());
}

} // namespace rpcrdma::test
