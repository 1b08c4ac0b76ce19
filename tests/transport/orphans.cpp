// SPDX-License-Identifier: BSD-3-Clause

// A call with chunks that is given up while it alone can see its memory.

#include "transport/rig.hpp"

namespace rpcrdma::test {
namespace {

using namespace std::chrono_literals;

/// Its calls have a Read chunk in their message's own storage, and a Write chunk from the pool.
struct orphan_rig : pair_rig {
  explicit orphan_rig(const fabric_case& which = simulated_fabric(), std::size_t budget = 0)
      : pair_rig(which, {.transport = with_echo_binding()}, {.transport = with_echo_binding()},
                 {.memory = budget}) {
    warm_up();
    hold = true;
  }

  call_record& start_held(const call_options& options = {}) {
    const std::size_t before = served;
    call_record& record = start(arguments, options);
    wait([&] { return served > before; });
    return record;
  }
  void cancel_last() {
    ours->cancel(last_id);
    REQUIRE(finish(records.back()).failure == errc::cancelled);
  }
  [[nodiscard]] std::uint64_t count(const char* name) const {
    return bed.client.context.count(name);
  }

  byte_string arguments = echo_arguments({100'000});
};

} // namespace

TEST_CASE("giving up a call that alone sees its memory spares the others", "[fencing][8166-40]") {
  FOR_EACH_FABRIC(fabric);
  orphan_rig rig(fabric);
  call_record& other = rig.start_held();
  const std::uint64_t one_call = rig.count("memory_in_use_bytes");
  rig.start_held();
  rig.cancel_last();
  CHECK(rig.records.back().failure.may_have_run());
  CHECK(rig.count("memory_in_use_bytes") == 2 * one_call);

  rig.answer_first();
  CHECK(rig.finish(other).echoed(rig.arguments));
  other.answer = {};
  rig.answer_first(); // Its Writes land in memory that is still kept for them.
  rig.wait([&] { return rig.count("memory_in_use_bytes") == 0; });
  CHECK((!rig.bed.network || rig.bed.network->live().open_keys == 0));
  CHECK(rig.count("connections_closed") == 0);
  CHECK(rig.count("messages_dropped") == 0);
}

TEST_CASE("a call that is given up before the server has read it still arrives intact") {
  orphan_rig rig;
  rig.bed.network->freeze(rig.bed.server.engine);
  rig.start(rig.arguments);
  rig.settle();
  rig.cancel_last();
  rig.start(echo_arguments({99'000}));
  rig.bed.network->freeze(rig.bed.server.engine, false);
  rig.wait([&] { return rig.held.size() == 2; });
  CHECK(same_bytes(flat(rig.held.front().body(), 40), rig.arguments));
}

TEST_CASE("memory that the caller can still see is fenced by closing", "[8166-40]") {
  orphan_rig rig;
  context& owner = rig.bed.client.context;
  byte_string own(100'000);
  const std::string kind = GENERATE("dropped", "kept", "sliced", "region", "lent");
  CAPTURE(kind);
  buffer memory = buffer::lend(own);
  if (kind != "lent")
    memory = kind == "region" ? owner.register_region(own) : owner.allocate(own.size());
  rig.start_held({.results = {&memory, 1}});
  if (kind != "kept")
    memory = kind == "sliced" ? memory.slice(0, 1) : buffer();
  rig.cancel_last();
  CHECK(rig.count("connections_closed") == (kind == "dropped" ? 0 : 1));
}

TEST_CASE("calls that were given up hold a quarter of the pool at most") {
  orphan_rig rig(simulated_fabric(), std::size_t{8} << 20U);
  std::uint64_t most = 0;
  while (rig.count("connections_closed") == 0) {
    most = rig.count("memory_in_use_bytes");
    rig.start_held();
    rig.cancel_last();
  }
  CHECK(rig.records.size() > 4);
  CHECK(most <= std::size_t{2} << 20U);
  CHECK(rig.count("memory_in_use_bytes") == 0);
}

TEST_CASE("a call that needs the memory of one that was given up goes once no other is in flight") {
  orphan_rig rig(simulated_fabric(), std::size_t{4} << 20U);
  const call_options large{.max_reply = std::size_t{1} << 20U};
  rig.arguments = echo_arguments({});
  call_record& small = rig.start_held();
  rig.start_held(large);
  rig.cancel_last();
  rig.hold = false;
  call_record& next = rig.start(rig.arguments, {.max_reply = large.max_reply, .timeout = 2s});
  rig.settle();
  REQUIRE(!next.done());
  rig.answer_first();
  CHECK(rig.finish(small).echoed(rig.arguments));
  CHECK(rig.finish(next).echoed(rig.arguments));
}

TEST_CASE("a client still gets away from a server that has hung") {
  orphan_rig rig;
  CHECK(rig.finish(rig.start_held({.timeout = 1s})).failure == errc::timed_out);
  CHECK(rig.count("connections_closed") == 0);

  SECTION("when the next call times out too") {
    CHECK(rig.finish(rig.start_held({.timeout = 1s})).failure == errc::timed_out);
  }
  SECTION("when it has been idle for a minute") {
    rig.bed.run_for(55s);
    CHECK(rig.count("connections_closed") == 0);
    rig.bed.run_for(10s);
  }
  SECTION("only once the calls that are wanted are over") {
    call_record& slow = rig.start_held({.timeout = 1h});
    rig.bed.run_for(5min);
    serve_echo(std::move(rig.held.back()));
    CHECK(rig.finish(slow).echoed(rig.arguments));
    slow.answer = {};
    rig.bed.run_for(5s);
  }
  CHECK(rig.count("connections_closed") == 1);
  CHECK(rig.count("memory_in_use_bytes") == 0);
}

TEST_CASE("a call with the XID of one whose chunks are still open takes a new connection") {
  orphan_rig rig;
  rig.start_held();
  rig.cancel_last();
  rig.hold = false;
  const byte_string small = echo_arguments({});
  const message again =
      message_of(join(from_words(call_words(rig.held.front().header().xid)), small));
  CHECK(rig.finish(rig.start(again)).echoed(small));
  CHECK(rig.count("connections_opened") == 2);
}

} // namespace rpcrdma::test
