// SPDX-License-Identifier: BSD-3-Clause

// A small budget makes things slower, not broken.

#include "transport/rig.hpp"

namespace rpcrdma::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

} // namespace

TEST_CASE("more calls than the budget holds wait their turn") {
  const registration mode = GENERATE(registration::window, registration::region);
  pair_rig rig(simulated_fabric(mode), {.transport = with_echo_binding()},
               {.transport = with_echo_binding()}, {.memory = mebibyte});
  const byte_string arguments = echo_arguments({150'000});
  int good = 0;
  for (int count = 0; count < 20; ++count) {
    call_record& record = rig.start(arguments);
    record.then = [&] {
      good += int(record.echoed(arguments));
      record.answer = {};
    };
  }
  rig.wait([&] {
    for (const context* side : {&rig.bed.client.context, &rig.bed.server.context})
      if (std::max(side->count("memory_mapped_bytes"), side->count("memory_registered_bytes")) >
          mebibyte)
        FAIL("over budget");
    return std::ranges::all_of(rig.records, &call_record::done);
  });
  CHECK(good == 20);
  CHECK(rig.bed.client.context.count("memory_waits") > 0);
  CHECK(rig.bed.server.context.count("memory_waits") > 0);
  rig.settle();
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") == 0);
}

TEST_CASE("buffers that are merely kept give their locked memory to transfers") {
  const bool server_keeps = GENERATE(false, true);
  pair_rig rig(simulated_fabric(), {}, {}, {.memory = 4 * mebibyte});
  context& keeper = server_keeps ? rig.bed.server.context : rig.bed.client.context;
  byte_string own = patterned(8 * mebibyte);
  std::vector<buffer> kept;
  rig.handler = [&](request call) {
    message answer = call.start_reply();
    answer.append(server_keeps ? kept.back() : buffer());
    call.reply(std::move(answer));
  };
  for (std::size_t offset = 0; offset < own.size(); offset += mebibyte) {
    kept.push_back(keeper.register_region(std::span(own).subspan(offset, mebibyte)));
    message call = rig.ours->start_call(echo_program, 1, 1);
    call.append(server_keeps ? buffer() : kept.back());
    call_record& record =
        rig.finish(rig.start(std::move(call), {.max_reply = server_keeps ? mebibyte + 24 : 0}));
    REQUIRE_FALSE(record.failure);
    record.answer = {};
  }
  CHECK(keeper.count("bytes_staged") < 4096);
}

TEST_CASE("a client leaves memory for a server on the same context") {
  pair_rig rig(simulated_fabric(), {}, {}, {.memory = 8 * mebibyte});
  rig.ours.emplace(rig.bed.server.engine, rig.bed.client_url(rig.port));
  for (int count = 0; count < 20; ++count) {
    call_record& record = rig.start(byte_string(), {.max_reply = mebibyte});
    record.then = [&] { CHECK(record.echoed({})); };
  }
  rig.finish(rig.records.back());
}

TEST_CASE("what can never fit fails at once") {
  pair_rig rig(simulated_fabric(), {}, {}, {.memory = mebibyte});
  rig.warm_up();
  const auto start = rig.bed.network->now();
  const error failure = rig.finish(rig.start(byte_string(), {.max_reply = mebibyte})).failure;
  CHECK(failure == errc::no_memory);
  CHECK(failure.detail().find("budget is 1024 KiB") != std::string::npos);
  CHECK(rig.bed.network->now() == start);

  scripted_requester tiny(simulated_fabric(), {.transport = {.credits = 8}}, private_words(),
                          {.memory = mebibyte});
  CHECK(to_words(tiny.exchange(
            header_words{.proc = 1, .reads = read_entry(0, {{}, mebibyte, 0})}.with({}))) ==
        err_chunk(1, 8));
}

TEST_CASE("queued calls that hold the whole pool do not wait for it") {
  const bool simulated = GENERATE(true, false);
  const std::size_t max_reply = GENERATE(0U, 200'000U);
  CAPTURE(simulated, max_reply);
  server_rig rig(simulated ? simulated_fabric() : fabric_case(), {}, {.memory = 64 * mebibyte});
  rig.handler = [](request call) { call.reply(call.start_reply()); };
  testbed::host small({.memory = mebibyte}, false);
  if (simulated)
    rig.bed.network->attach(small.engine);
  std::deque<call_record> records;
  client calling(small.engine, rig.bed.client_url(rig.port), {.transport = {.credits = 2}});
  const auto wait_for = [&](const std::function<bool()>& done) {
    rig.wait([&] { return (simulated || small.engine.poll() == 0) && done(); });
  };
  wait_for([&] { return calling.connection().is_open(); });

  // Each is a Long Call, whose RPC header needs one more block.
  std::vector<buffer> payloads;
  for (const std::size_t size : {65536U, 4096U})
    for (buffer next; !(next = small.context.try_allocate(size)).empty();)
      payloads.push_back(next);
  for (buffer& each : payloads) {
    message call = calling.start_call(echo_program, 1, 1);
    call.append(std::move(each));
    calling.call(std::move(call), {.max_reply = max_reply}, records.emplace_back().handler());
  }
  wait_for([&] { return std::ranges::all_of(records, &call_record::done); });

  // A Reply chunk that large cannot be borrowed, so calls fail until their payloads make room.
  CHECK(records.front().failure.code() == (max_reply == 0 ? std::error_code() : errc::no_memory));
  for (const call_record& each : records)
    CHECK((each.echoed({}) || (max_reply != 0 && each.failure == errc::no_memory)));
  CHECK(records.back().echoed({}));
}

TEST_CASE("an inline call passes one that waits for memory") {
  scripted_requester script(simulated_fabric(), {}, private_words(), {.memory = 2 * mebibyte});
  const buffer taken = script.bed.server.context.allocate(mebibyte);
  script.peer.send(header_words{.proc = 1, .reads = read_entry(0, {{}, mebibyte, 0})}.with({}));
  CHECK(script.serves_a_call());
  CHECK(script.bed.server.context.count("memory_waits") == 1);
}

TEST_CASE("a client that holds its share does not starve another") {
  pair_rig rig(simulated_fabric(), {}, {}, {.memory = 8 * mebibyte});
  rig.warm_up();
  rig.hold = true;
  for (int count = 0; count < 6; ++count)
    rig.start(byte_string(), {.max_reply = mebibyte});
  rig.settle();
  CHECK((!rig.held.empty() && rig.held.size() <= 3));

  rig.hold = false;
  call_record record;
  client other(rig.bed.client.engine, rig.bed.client_url(rig.port));
  other.call(other.start_call(echo_program, 1, 1), {.max_reply = 100'000}, record.handler());
  CHECK(rig.finish(record).echoed({}));
}

TEST_CASE("a peer that stalls a transfer loses its connection and its memory") {
  pair_rig rig(simulated_fabric(), {}, {.stall_timeout = std::chrono::seconds(1)});
  rig.hold = true;
  rig.start(byte_string(9000), {.max_reply = 10'000});
  rig.wait([&] { return rig.served == 1; });
  rig.bed.network->freeze(rig.bed.client.engine);
  rig.answer_first();
  rig.wait([&] { return bool(rig.closed_by); });
  CHECK(rig.closed_by == errc::timed_out);
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") == 0);
}

} // namespace rpcrdma::test
