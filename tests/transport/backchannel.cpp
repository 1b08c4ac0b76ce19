// SPDX-License-Identifier: BSD-3-Clause

// Calls in the reverse direction: RFC 8167.

#include "transport/rig.hpp"

namespace rpcrdma::test {
namespace {

message callback_with(std::uint32_t xid, std::size_t size = 0) {
  return message_of(join(from_words(call_words(xid)), patterned(size)));
}

} // namespace

TEST_CASE("callbacks work with every forward credit in use, and share XIDs with calls",
          "[8167-01][8167-02][8267-14]") {
  FOR_EACH_FABRIC(fabric);
  std::deque<call_record> callbacks;
  std::vector<request> called_back;
  pair_rig rig(fabric,
               {.transport = {.credits = 4, .backchannel_credits = 3},
                .on_callback = [&](request call) { called_back.push_back(std::move(call)); }},
               {.transport = {.credits = 4, .backchannel_credits = 5}});
  for (const int generation : {1, 2}) {
    CAPTURE(generation);
    rig.hold = false;
    rig.warm_up();
    rig.hold = true;
    for (std::uint32_t xid = 1; xid <= 5; ++xid)
      rig.start(callback_with(xid, 8));
    rig.wait([&] { return rig.held.size() == 4; });
    for (std::uint32_t xid = 1; xid <= 6; ++xid)
      rig.accepted.call(callback_with(xid, 12), {}, callbacks.emplace_back().handler());

    for (const std::size_t window : {1U, 3U, 2U}) {
      rig.wait([&] { return called_back.size() >= window; });
      rig.settle();
      CHECK(called_back.size() == window);
      for (request& each : std::exchange(called_back, {}))
        serve_echo(std::move(each));
    }
    CHECK(rig.finish(callbacks.back()).echoed(patterned(12)));
    CHECK(rig.held.size() == 4);

    rig.hold = false;
    while (!rig.held.empty())
      rig.answer_first();
    CHECK(rig.finish(rig.records.back()).echoed(patterned(8)));
    const connection old = rig.ours->connection();
    old.close();
    rig.wait([&] { return !old.is_open(); });
  }
}

TEST_CASE("a callback is a chunkless call within the thresholds",
          "[8167-04][8167-06][8167-08][8267-15]") {
  std::deque<call_record> callbacks;
  const std::uint32_t kibibytes = GENERATE(1U, 2U);
  const std::size_t room = (1024 * kibibytes) - 28 - 40;
  scripted_requester rig(simulated_fabric(), {}, {0xf6ab0e18, 0x01000300 + kibibytes - 1});
  const auto call_back = [&](std::size_t size) -> const call_record& {
    rig.accepted.call(callback_with(5, size), {.max_reply = 50'000},
                      callbacks.emplace_back().handler());
    rig.settle();
    return callbacks.back();
  };
  rig.settle();
  CHECK(call_back(0).failure == errc::no_backchannel);
  CHECK(rig.peer.received.empty());

  CHECK(rig.serves_a_call());
  CHECK(call_back(room + 4).failure == errc::too_large);
  const call_record& sent = call_back(room);
  CHECK(rig.peer.received.back().bytes == header_words{5, 4}.with(call_words(5), patterned(room)));
  CHECK(rig.is_ignored(from_words(err_chunk(5))));
  CHECK(sent.failure == errc::peer_chunk);
}

TEST_CASE("a client answers callbacks, refuses their chunks, and keeps credits apart",
          "[8167-03][8167-07][8167-09]") {
  const bool serves = GENERATE(false, true);
  scripted_responder rig(simulated_fabric(),
                         {.on_callback = serves ? serve_echo : request_handler()});
  rig.start(byte_string());
  const std::uint32_t xid = rig.next_call().xid;

  rig.peer->send(header_words{xid, 50}.with(call_words(xid)));
  rig.next_call();
  CHECK(rig.last == header_words{xid, 4}.with({xid, 1, 0, 0, 0, serves ? 0U : 1U}));

  for (const byte_string& with_chunks :
       {header_words{.writes = chunk_entry({wire::segment()})}.with(call_words(1)),
        header_words{.reads = read_entry(40, {})}.with(call_words(1)),
        header_words{.reply = chunk_entry({wire::segment()})}.with(call_words(1)),
        header_words{.proc = 1, .reads = read_entry(0, {})}.with({})}) {
    rig.peer->send(with_chunks);
    rig.next_call();
    CHECK(to_words(rig.last) == err_chunk(1, 4));
  }
  rig.peer->send(header_words{xid, 50}.with({xid}));
  rig.settle();
  CHECK(rig.ours->connection().credits() == 1);
  CHECK_FALSE(rig.records.back().done());
}

TEST_CASE("an idle client keeps the path for callbacks, and restores it after a loss",
          "[8167-10]") {
  int losses = 0;
  call_record pending;
  std::vector<request> unanswered;
  pair_rig rig(simulated_fabric(),
               {.on_callback = [&](request call) { unanswered.push_back(std::move(call)); },
                .on_close = [&](const connection&, const error&) { ++losses; }});
  rig.warm_up();
  const connection first = rig.accepted;
  rig.bed.run_for(std::chrono::hours(24));
  REQUIRE(first.is_open());
  first.call(callback_with(1), {}, pending.handler());
  rig.wait([&] { return unanswered.size() == 1; });

  rig.bed.network->inject(sim::fault::disconnect);
  rig.settle();
  CHECK(pending.failure == errc::connection_lost);
  CHECK(rig.closed_by == errc::connection_lost);
  CHECK(losses == 1);
  CHECK_THROWS_AS(first.call(callback_with(2), {}, {}), exception);
  CHECK(rig.accepted.is_open());
}

} // namespace rpcrdma::test
