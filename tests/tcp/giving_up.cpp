// SPDX-License-Identifier: BSD-3-Clause
// A call on `tcp://` that ends while its record, or that of its reply, is half way.

#include "tcp/rig.hpp"

namespace rpcrdma::test {

TEST_CASE("a call that ends half written frees its memory, and the stream goes on") {
  constexpr std::size_t size = std::size_t{16} << 20U; // More than the two sockets hold.
  socket_server rig({.transport = {.max_payload = size}});
  auto payload = std::make_unique<byte_string>(patterned(size));
  message call = message_of(from_words(call_words(7)));
  call.lend(*payload);
  const std::string how = GENERATE("cancelled", "timed out", "answered early");
  call_record& ended = rig.start(
      std::move(call), {.timeout = std::chrono::milliseconds(how == "timed out" ? 50 : 60'000)});
  const call_id id = rig.last_id;
  call_record& unsent = rig.start_as(8, {});
  rig.until([&] { return rig.peer->receive(1000); });

  rig.ours->cancel(rig.last_id);
  CHECK(mentions(rig.finish(unsent).failure, "waited for the peer to read"));
  CHECK_FALSE(unsent.failure.may_have_run());
  if (how == "cancelled")
    rig.ours->cancel(id);
  else if (how == "answered early")
    rig.say(as_record(echo_reply(7, {})));
  rig.finish(ended);
  CHECK((how == "answered early" ? ended.echoed({}) : mentions(ended.failure, how)));
  std::ranges::fill(*payload, std::byte{0});
  payload.reset();

  call_record& next = rig.start_as(9, patterned(8));
  CHECK(same_bytes(rig.hear_record(), echo_call(7, patterned(size))));
  CHECK(same_bytes(rig.hear_record(), echo_call(9, patterned(8))));
  if (how != "answered early")
    rig.say(as_record(echo_reply(7, {})));
  rig.say(as_record(echo_reply(9, patterned(8))));
  CHECK(rig.finish(next).echoed(patterned(8)));
  CHECK(ended.completions == 1);
  CHECK(rig.bed.client.context.count("connections_opened") == 1);
  CHECK(rig.bed.client.context.count("messages_dropped") == 0);
}

TEST_CASE("a call that is given up amid its reply is written to no more") {
  socket_server rig({.transport = with_echo_binding()});
  const byte_string results = echo_arguments({100000}, 9000);
  const byte_string reply = as_record(echo_reply(7, results));
  // In the header, in the part that the binding sees, in the result, and after it.
  const std::size_t arrived = GENERATE(6U, 500U, 50000U, 105000U);
  byte_string room(100000);
  const buffer memory = buffer::lend(room);
  call_record& ended = rig.start_as(7, results, {.results = {&memory, 1}});
  rig.hear_record();
  rig.say(std::span(reply).first(arrived));
  rig.bed.run_for(std::chrono::milliseconds(5));
  rig.ours->cancel(rig.last_id);
  CHECK(rig.finish(ended).failure == errc::cancelled);
  std::ranges::fill(room, std::byte{0});

  call_record& next = rig.start_as(8, {});
  rig.hear_record();
  rig.say(join(byte_string(), std::span(reply).subspan(arrived), as_record(echo_reply(8, {}))));
  CHECK(rig.finish(next).echoed({}));
  CHECK(same_bytes(room, byte_string(room.size())));
  CHECK(rig.bed.client.context.count("memory_in_use_bytes") == 0);
}

TEST_CASE("calls that were given up hold no credit") {
  socket_server rig({.transport = {.credits = 2}});
  for (std::uint32_t xid = 1; xid <= 5; ++xid) {
    call_record& call = rig.start_as(xid, {});
    CHECK(same_bytes(rig.hear_record(), echo_call(xid, {})));
    rig.ours->cancel(rig.last_id);
    CHECK(rig.finish(call).failure == errc::cancelled);
  }
  CHECK(rig.bed.client.context.count("connections_opened") == 1);
}

} // namespace rpcrdma::test
