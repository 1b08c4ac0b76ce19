// SPDX-License-Identifier: BSD-3-Clause

// Deadlines, cancellation, and what happens after a connection is lost.

#include "transport/rig.hpp"

namespace rpcrdma::test {

using namespace std::chrono_literals;

TEST_CASE("a first connection that fails, fails its calls at once") {
  pair_rig rig;
  rig.service.reset();
  const auto start = rig.bed.network->now();
  const call_record& record = rig.finish(rig.start(byte_string(), {.repeatable = true}));
  CHECK(record.failure == errc::refused);
  CHECK_FALSE(record.failure.may_have_run());
  CHECK(rig.bed.network->now() == start);
  rig.listen();
  rig.warm_up();
}

TEST_CASE("after a loss, only a call that allows it is sent again") {
  FOR_EACH_FABRIC(fabric);
  pair_rig rig(fabric, {.transport = with_echo_binding({.credits = 2})});
  rig.warm_up();
  rig.hold = true;
  const byte_string arguments = echo_arguments({}, 9000);
  const call_record& once = rig.start(arguments);
  call_record& again = rig.start(arguments, {.repeatable = true});
  call_record& unsent = rig.start(arguments);
  rig.wait([&] { return rig.held.size() == 2; });

  rig.hold = false;
  rig.accepted.close();
  CHECK(rig.finish(again).echoed(arguments));
  CHECK(again.answer.header().xid == rig.held.back().header().xid);
  CHECK(rig.finish(unsent).echoed(arguments));
  CHECK(once.failure == errc::connection_lost);
  CHECK(once.failure.may_have_run());
  CHECK(rig.served == 5);
}

TEST_CASE("reconnecting backs off, and gives up at its cap") {
  std::vector<std::chrono::steady_clock::time_point> closes;
  sim::network* network = nullptr;
  pair_rig rig(simulated_fabric(), {.reconnect_attempts = 5,
                                    .max_reconnect_delay = 300ms,
                                    .on_close = [&](const connection&, const error&) {
                                      closes.push_back(network->now());
                                    }});
  network = rig.bed.network.get();
  rig.warm_up();
  rig.hold = true;
  call_record& record = rig.start(byte_string(), {.repeatable = true});
  rig.settle();
  rig.service.reset();

  CHECK(rig.finish(record).failure == errc::refused);
  CHECK(record.failure.may_have_run());
  std::vector<long> waits;
  for (std::size_t index = 1; index < closes.size(); ++index)
    waits.push_back((closes[index] - closes[index - 1]) / 1ms);
  CHECK(waits == std::vector<long>{0, 100, 200, 300, 300});
}

TEST_CASE("a call that breaks every connection is not repeated for ever", "[8166-48]") {
  const std::uint32_t attempts = GENERATE(0U, 3U);
  pair_rig rig(simulated_fabric(), {.reconnect_attempts = attempts});
  rig.handler = [](const request&) {};
  CHECK(rig.finish(rig.start(byte_string(), {.repeatable = true})).failure ==
        errc::connection_lost);
  CHECK(rig.served == attempts + 1);
  rig.handler = serve_echo;
  CHECK(rig.finish(rig.start(byte_string())).echoed({}) == (attempts != 0));
}

TEST_CASE("a call made in a handler has its own deadline") {
  pair_rig rig;
  rig.warm_up();
  rig.hold = true;
  const auto start = rig.bed.network->now();
  call_record* second = nullptr;
  call_record& first = rig.start(byte_string(), {.timeout = 3s});
  first.then = [&] {
    rig.start(byte_string(), {.timeout = 9s});
    second = &rig.start(byte_string(), {.timeout = 2s});
  };
  rig.finish(first);
  CHECK(rig.finish(*second).failure == errc::timed_out);
  CHECK(rig.bed.network->now() - start == 5s);
}

TEST_CASE("an abandoned inline call keeps its credit until its reply") {
  pair_rig rig(simulated_fabric(), {.transport = {.credits = 2}});
  rig.warm_up();
  rig.hold = true;
  const auto start = rig.bed.network->now();
  CHECK(rig.finish(rig.start(byte_string(), {.timeout = 3s})).failure == errc::timed_out);
  CHECK(rig.bed.network->now() - start == 3s);
  rig.start(byte_string());
  rig.start(byte_string());
  rig.settle();
  CHECK(rig.served == 3);
  rig.answer_first();
  rig.settle();
  CHECK(rig.served == 4);
  CHECK(rig.records[1].completions == 1);
  CHECK(rig.bed.client.context.count("connections_opened") == 1);
}

TEST_CASE("a client reconnects when abandoned calls hold every credit") {
  pair_rig rig;
  rig.hold = true;
  call_record& first = rig.start(byte_string());
  rig.wait([&] { return rig.served == 1; });
  rig.ours->cancel(rig.last_id);
  CHECK_FALSE(first.done());
  CHECK(rig.finish(first).failure == errc::cancelled);
  CHECK(first.failure.may_have_run());

  rig.hold = false;
  const call_id stale = rig.last_id;
  call_record& second = rig.start(byte_string());
  rig.ours->cancel(stale);
  CHECK(rig.finish(second).echoed({}));
  CHECK(rig.bed.client.context.count("connections_opened") == 2);
}

TEST_CASE("a call that waits can be given up, and is then never sent") {
  pair_rig rig;
  rig.hold = true;
  rig.start(byte_string());
  call_record& late = rig.start(byte_string(), {.timeout = 1s});
  const call_record& unwanted = rig.start(byte_string());
  rig.ours->cancel(rig.last_id);
  CHECK(rig.finish(late).failure.detail() == "the call timed out while it waited for a credit");
  CHECK(unwanted.failure == errc::cancelled);
  CHECK_FALSE(unwanted.failure.may_have_run());
  rig.answer_first();
  rig.settle();
  CHECK(rig.served == 1);
}

TEST_CASE("a handler that retries a hopeless call does not hold the engine up") {
  pair_rig rig;
  int tries = 0;
  std::function<void()> attempt = [&] {
    rig.ours->call(message(), [&](const error&, const reply&) {
      if (++tries < 50)
        attempt();
    });
  };
  attempt();
  rig.bed.network->run();
  CHECK(tries == 1);
  rig.wait([&] { return tries == 50; });
}

TEST_CASE("a handshake that never ends times out") {
  pair_rig rig;
  rig.bed.network->freeze(rig.bed.server.engine);
  CHECK(rig.finish(rig.start(byte_string()))
            .failure.detail()
            .ends_with("did not come up in 10000 ms"));
}

} // namespace rpcrdma::test
