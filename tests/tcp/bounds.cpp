// SPDX-License-Identifier: BSD-3-Clause
// What one client can make a server on `tcp://` hold.

#include "tcp/rig.hpp"

namespace rpcrdma::test {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

void queue_calls(socket_client& rig, std::uint32_t count, const byte_string& arguments) {
  for (std::uint32_t xid = 0; xid < count; ++xid)
    rig.peer->queue(as_record(echo_call(xid, arguments)));
}

/// Announces a result of this size, as a READ does, and sends nothing.
byte_string asking_for(std::size_t size) { return from_words({1, std::uint32_t(size)}); }

} // namespace

TEST_CASE("a server holds as many calls as its credits, and then stops reading") {
  socket_client rig({.transport = {.credits = 4}});
  const byte_string arguments = patterned(GENERATE(8U, 20000U));
  rig.hold = true;
  queue_calls(rig, 600, arguments);
  rig.push();
  CHECK(rig.held.size() == 4);
  CHECK(rig.bed.server.engine.poll() == 0); // It does not spin on the unread bytes.

  rig.held.front().discard();
  rig.held.pop_front();
  rig.wait([&] { return rig.held.size() == 4; });
  rig.hold = false;
  while (!rig.held.empty())
    rig.answer_first();
  for (std::uint32_t xid = 1; xid < 600; ++xid)
    REQUIRE(same_bytes(rig.hear_record(), echo_reply(xid, arguments)));
}

TEST_CASE("a server that has stopped reading still notices its client leave") {
  socket_client rig({.transport = {.credits = 2}});
  rig.hold = true;
  queue_calls(rig, 3, {});
  rig.push();
  rig.peer.reset();
  rig.until([&] { return rig.closed_by == errc::connection_lost; });
}

TEST_CASE("the calls of one connection hold at most half of the pool") {
  constexpr std::size_t size = 1000000;
  const auto [what, arguments, held] = GENERATE(table<std::string, byte_string, std::size_t>(
      {{"their arguments", patterned(size), 7},
       {"the results that they ask for", asking_for(size), 7},
       {"their arguments and results", echo_arguments({size}), 3},
       {"their arguments and long replies", echo_arguments({}, size), 3}}));
  CAPTURE(what);
  socket_client rig(
      {.transport = what == "their arguments" ? connection_options() : with_echo_binding()},
      {.memory = 16 * mebibyte});
  rig.hold = true;
  queue_calls(rig, 20, arguments);
  rig.push();
  CHECK(rig.held.size() == held);
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") <= 7 * mebibyte);
  CHECK(rig.bed.server.context.count("memory_waits") != 0);

  rig.hold = false;
  while (!rig.held.empty())
    rig.answer_first();
  for (std::uint32_t xid = 0; xid < 20; ++xid)
    REQUIRE(same_bytes(rig.hear_record(), echo_reply(xid, arguments)));
}

TEST_CASE("a handler with no binding gets its reply buffers, and leaves half of the pool") {
  socket_client rig({}, {.memory = 16 * mebibyte});
  rig.hold = true;
  queue_calls(rig, 32, {});
  rig.wait([&] { return !rig.peer->send() && rig.held.size() == 32; });
  std::vector<buffer> taken;
  for (request& each : rig.held) {
    const buffer& memory = taken.emplace_back(each.reply_buffer(mebibyte));
    REQUIRE(memory.size() == mebibyte);
    CHECK(reinterpret_cast<std::uintptr_t>(memory.data()) % 4096 == 0);
  }
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") == 7 * mebibyte);
}

TEST_CASE("a client that shuts down its half still gets the replies that are ready") {
  socket_client rig({.transport = {.max_payload = 16 * mebibyte}});
  const byte_string arguments = patterned(GENERATE(std::size_t{100}, 16 * mebibyte));
  rig.say(as_record(echo_call(7, arguments)));
  ::shutdown(rig.peer->descriptor(), SHUT_WR);
  rig.wait([&] { return rig.served == 1; });
  rig.settle();
  CHECK(same_bytes(rig.hear_record(), echo_reply(7, arguments)));
  rig.hear_end();
  CHECK(rig.closed_by == errc::connection_lost);
}

TEST_CASE("a client that reads nothing is served no further, and then closed") {
  const std::size_t size = GENERATE(std::size_t{900}, mebibyte);
  socket_client rig({.stall_timeout = std::chrono::milliseconds(300)});
  const byte_string content(size);
  std::size_t most_served = 0;
  rig.handler = [&](request call) {
    message answer = call.start_reply();
    answer.lend(content);
    call.reply(std::move(answer));
    most_served = rig.served;
  };
  queue_calls(rig, std::uint32_t(64 * mebibyte / size), {});
  rig.until([&] { return !rig.peer->send() && rig.closed_by; });
  CHECK(mentions(rig.closed_by, "the peer has stalled"));
  CHECK(most_served * size < 16 * mebibyte); // The two sockets hold a part of that.
}

TEST_CASE("a client that stalls amid a record loses its memory") {
  socket_client rig({.stall_timeout = std::chrono::milliseconds(100)});
  rig.say(from_words({last_fragment | 1000000, 7, 0, 2}));
  rig.until([&] { return rig.bed.server.context.count("memory_in_use_bytes") != 0; });
  rig.hear_end();
  CHECK(rig.closed_by == errc::timed_out);
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") == 0);
}

TEST_CASE("a call that can never fit gets SYSTEM_ERR, and the next is served") {
  socket_client rig({}, {.memory = mebibyte});
  const std::size_t fragment = GENERATE(SIZE_MAX, std::size_t{65536});
  rig.say(as_record(echo_call(7, patterned(1000000)), fragment));
  CHECK(to_words(rig.hear_record()) == word_string{7, 1, 0, 0, 0, 5});
  rig.say(as_record(echo_call(8, patterned(200000)), fragment));
  CHECK(same_bytes(rig.hear_record(), echo_reply(8, patterned(200000))));
}

TEST_CASE("a reply past the limit becomes SYSTEM_ERR") {
  socket_client rig({.transport = {.max_payload = 1024}});
  error outcome;
  rig.handler = [&](request call) {
    message answer = call.start_reply();
    answer.append(byte_string(call.reply_room() - 20));
    call.reply(std::move(answer), [&](const error& why) { outcome = why; });
  };
  rig.say(as_record(echo_call(7, {})));
  CHECK(to_words(rig.hear_record()) == word_string{7, 1, 0, 0, 0, 5});
  CHECK(outcome == errc::too_large);
}

} // namespace rpcrdma::test
