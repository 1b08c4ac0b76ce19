// SPDX-License-Identifier: BSD-3-Clause
// What `tcp://` sends and accepts, against RFC 5531, section 11.

#include "tcp/rig.hpp"

namespace rpcrdma::test {
namespace {

/// Every way to cut a message once: in two fragments, or its record in two writes.
void for_each_cut(const byte_string& content, std::size_t stride,
                  const std::function<void(const byte_string&, const byte_string&)>& try_cut) {
  const byte_string whole = as_record(content);
  for (std::size_t at = 0; at <= content.size(); at += at < 1100 ? 1 : stride) {
    CAPTURE(at);
    const auto length = std::uint32_t(content.size() - at);
    try_cut(join(from_words({std::uint32_t(at)}), std::span(content).first(at)),
            join(from_words({last_fragment | length}), std::span(content).subspan(at)));
    try_cut(join(byte_string(), std::span(whole).first(at)),
            join(byte_string(), std::span(whole).subspan(at)));
  }
}

} // namespace

TEST_CASE("a call is one record, with nothing placed and nothing added") {
  socket_server rig;
  byte_string item = patterned(5001);
  message call = message_of(from_words(call_words(7)));
  call.append_placeable(buffer::lend(item));
  rig.start(std::move(call));
  const byte_string wanted =
      join(from_words({0x8000'13b8, 7, 0, 2, echo_program, 1, 1, 0, 0, 0, 0, 5001}), item,
           byte_string(3));
  rig.until([&] { return !rig.peer->receive() && rig.peer->received.size() >= wanted.size(); });
  CHECK(same_bytes(rig.peer->received, wanted));
}

TEST_CASE("a reply is one record") {
  socket_client rig;
  rig.say(from_words({0x8000'002c, 7, 0, 2, echo_program, 1, 1, 0, 0, 0, 0, 99}));
  rig.until([&] { return !rig.peer->receive() && rig.peer->received.size() >= 32; });
  CHECK(to_words(rig.peer->received) == word_string{0x8000'001c, 7, 1, 0, 0, 0, 0, 99});
}

TEST_CASE("a server takes a call that is cut at any byte") {
  socket_client rig({.transport = with_echo_binding({.inline_size = 1024})});
  const byte_string arguments = echo_arguments({GENERATE(10U, 1301U)});
  const byte_string call = echo_call(7, arguments);
  for_each_cut(call, 1, [&](const byte_string& first, const byte_string& second) {
    rig.say(first);
    rig.say(second);
    REQUIRE(same_bytes(rig.hear_record(), echo_reply(7, arguments)));
  });
  for (const std::byte each : as_record(call, 1))
    rig.say({&each, 1});
  CHECK(same_bytes(rig.hear_record(), echo_reply(7, arguments)));
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") == 0);
}

TEST_CASE("a client takes a reply that is cut at any byte") {
  socket_server rig({.transport = with_echo_binding({.inline_size = 1024})});
  const std::size_t size = GENERATE(10U, 1301U);
  const byte_string results = echo_arguments({size}, size == 10 ? 4 : 1500);
  byte_string room(size);
  const buffer memory = buffer::lend(room);
  const auto try_pieces = [&](const std::vector<byte_string>& pieces) {
    const call_record& call = rig.start_as(7, results, {.results = {&memory, 1}});
    rig.hear_record();
    for (const byte_string& each : pieces)
      rig.say(each);
    rig.until([&] { return call.done(); });
    REQUIRE(call.echoed(results));
    rig.records.clear();
  };
  for_each_cut(echo_reply(7, results), 7, [&](const byte_string& first, const byte_string& second) {
    try_pieces({first, second});
  });
  for (const std::size_t fragment : {std::size_t{1}, SIZE_MAX}) {
    std::vector<byte_string> bytes;
    for (const std::byte each : as_record(echo_reply(7, results), fragment))
      bytes.push_back({each});
    try_pieces(bytes);
  }
}

TEST_CASE("a record past the limit is refused from its mark") {
  constexpr std::uint32_t longest = 65 * 1024;
  socket_client rig({.transport = {.max_payload = 1024}});
  const byte_string arguments = patterned(longest - 40);
  rig.say(as_record(echo_call(7, arguments)));
  CHECK(same_bytes(rig.hear_record(), echo_reply(7, arguments)));

  SECTION("in one fragment") { rig.say(from_words({last_fragment | (longest + 1)})); }
  SECTION("in the sum of two") { rig.say(from_words({8, 7, 0, longest - 7})); }
  rig.hear_end();
  CHECK(rig.closed_by == errc::protocol_violation);
  CHECK(mentions(rig.closed_by, "66561 bytes or more, over the limit of 66560"));
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") == 0);
}

TEST_CASE("a client refuses a reply past the limit from its mark") {
  socket_server rig;
  call_record& call = rig.start_as(7, {});
  rig.hear_record();
  rig.say(from_words({0xffff'ffff}));
  CHECK(mentions(rig.finish(call).failure, "connection_options::max_payload"));
  CHECK(call.failure.may_have_run());
}

TEST_CASE("a peer that speaks something else is told apart") {
  socket_client rig;
  const auto [words, cause] = GENERATE(table<word_string, std::string>(
      {{{0x4d50'4120, 0x4944'2052}, "speaks iWARP"},
       {{last_fragment | 4, 7}, "neither an RPC call nor a reply"},
       {{last_fragment | 8, 7, 2}, "neither an RPC call nor a reply"}}));
  rig.say(from_words(words));
  rig.hear_end();
  CHECK(mentions(rig.closed_by, cause));
}

TEST_CASE("a bad RPC header gets RPC's answer, and a stray reply gets none") {
  socket_client rig;
  rig.say(as_record(echo_reply(5, patterned(9000))));
  rig.say(as_record(from_words({7, 0, 3, echo_program, 1, 1, 0, 0, 0, 0})));
  CHECK(to_words(rig.hear_record()) == word_string{7, 1, 1, 0, 2, 2}); // RPC_MISMATCH
  rig.say(as_record(from_words({8, 0, 2})));
  CHECK(to_words(rig.hear_record()) == word_string{8, 1, 0, 0, 0, 4}); // GARBAGE_ARGS
  CHECK(rig.served == 0);
  CHECK(rig.bed.server.context.count("messages_dropped") == 1);
}

TEST_CASE("a reply whose header is unusable fails only its call") {
  socket_server rig;
  call_record& first = rig.start_as(7, {});
  call_record& second = rig.start_as(8, {});
  rig.hear_record();
  rig.say(join(as_record(from_words({7, 1})), as_record(echo_reply(8, {}))));
  CHECK(rig.finish(first).failure == errc::bad_reply);
  CHECK(rig.finish(second).echoed({}));
}

} // namespace rpcrdma::test
