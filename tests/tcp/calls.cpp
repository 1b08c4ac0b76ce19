// SPDX-License-Identifier: BSD-3-Clause
// Our client and our server on `tcp://`: what is the same as on RDMA, and what is copied.

#include "support/silent_host.hpp"
#include "support/skip.hpp"
#include "tcp/rig.hpp"

namespace rpcrdma::test {

TEST_CASE("calls of every size come back, many at a time") {
  const connection_options options = GENERATE(connection_options(), with_echo_binding());
  pair_rig rig(on_tcp(GENERATE(false, true)), {.transport = options}, {.transport = options});
  std::vector<byte_string> sent;
  for (int round = 0; round < 10; ++round)
    for (const std::size_t size : {0U, 1U, 950U, 1024U, 4040U, 4096U, 65537U, 1048576U})
      rig.start(sent.emplace_back(echo_arguments({size})));
  for (std::size_t index = 0; index < sent.size(); ++index)
    REQUIRE(rig.finish(rig.records[index]).echoed(sent[index]));

  const context& calling = rig.bed.client.context;
  CHECK(calling.count("calls_sent") == 80);
  CHECK(calling.count("replies_received") == 80);
  CHECK(calling.count("read_chunks") + calling.count("write_chunks") == 0);
  CHECK(rig.bed.server.context.count("calls_received") == 80);
  CHECK(rig.bed.server.context.count("replies_sent") == 80);
  CHECK(rig.accepted.info().device == "tcp");
  CHECK(rig.accepted.info().peer.port() == rig.ours->connection().info().local.port());
}

TEST_CASE("calls past the credits wait, and each is counted once") {
  const fabric_case which = GENERATE(on_tcp(), simulated_fabric());
  pair_rig rig(which, {.transport = {.credits = 4}});
  rig.warm_up();
  for (int count = 0; count < 4; ++count)
    rig.start(echo_arguments({}));
  rig.finish(rig.records.back());
  CHECK(rig.bed.client.context.count("credit_waits") == 0);

  rig.hold = true;
  for (int count = 0; count < 7; ++count)
    rig.start(echo_arguments({}));
  for (int answered = 0; answered < 7; ++answered) {
    rig.wait([&] { return std::ssize(rig.held) >= std::min(4, 7 - answered); });
    rig.settle();
    REQUIRE(rig.held.size() <= 4);
    rig.answer_first();
  }
  CHECK(rig.finish(rig.records.back()).echoed(echo_arguments({})));
  CHECK(rig.bed.client.context.count("credit_waits") == 3);
}

TEST_CASE("a large payload is sent from where it lies, and read to where it belongs") {
  pair_rig rig(on_tcp(), {.transport = with_echo_binding()}, {.transport = with_echo_binding()});
  rig.warm_up();
  constexpr std::size_t size = 1000001;
  byte_string payload(size);
  byte_string room(size + 100);
  const buffer result = buffer::lend(room);
  message call = rig.ours->start_call(echo_program, 1, 1);
  call.append_u32(1);
  call.append_placeable(buffer::lend(payload));
  call.append_u32(0);
  rig.hold = true;
  call_record& record = rig.start(std::move(call), {.results = {&result, 1}});
  // Only because no engine has run yet may a test change what it has lent.
  std::ranges::copy(patterned(size), payload.begin());

  rig.wait([&] { return !rig.held.empty(); });
  CHECK(rig.held.front().body().part_count() == 1);
  rig.answer_first();
  REQUIRE(!rig.finish(record).failure);
  CHECK(same_bytes(std::span(room).first(size), patterned(size)));
  REQUIRE(record.answer.body().part_count() == 3);
  CHECK(record.answer.body().part(1).data() == room.data());
  CHECK(record.answer.splice(32, size));
  CHECK(same_bytes(std::span(room).subspan(size), byte_string(100)));
}

TEST_CASE("a result that is longer than its memory arrives whole, elsewhere") {
  pair_rig rig(on_tcp(), {.transport = with_echo_binding()});
  byte_string room(9000);
  const buffer result = buffer::lend(room);
  const byte_string arguments = echo_arguments({9001});
  CHECK(rig.finish(rig.start(arguments, {.results = {&result, 1}})).echoed(arguments));
  CHECK(same_bytes(room, byte_string(9000)));
}

TEST_CASE("a callback holds up no reply while the client's pool is spent") {
  socket_server rig({.transport = with_echo_binding(), .on_callback = serve_echo},
                    {.memory = std::size_t{1} << 20U});
  std::vector<buffer> hoard;
  while (hoard.empty() || !hoard.back().empty())
    hoard.push_back(rig.bed.client.context.try_allocate(1));
  call_record& call = rig.start_as(7, echo_arguments({}));
  rig.hear_record();
  const byte_string arguments = echo_arguments({GENERATE(10U, 10000U)});
  rig.say(join(as_record(echo_call(1, arguments)), as_record(echo_reply(7, {}))));
  CHECK(rig.finish(call).echoed({}));
  CHECK(same_bytes(rig.hear_record(), echo_reply(1, arguments)));
}

TEST_CASE("a reply arrives although the pool is spent") {
  socket_server rig({}, {.memory = std::size_t{1} << 20U});
  const byte_string results = patterned(1000000);
  REQUIRE(rig.bed.client.context.try_allocate(results.size()).empty());
  call_record& call = rig.start_as(7, {});
  rig.hear_record();
  rig.say(as_record(echo_reply(7, results)));
  CHECK(rig.finish(call).echoed(results));
}

TEST_CASE("callbacks flow the other way, and may be long") {
  pair_rig rig(on_tcp(), {.on_callback = serve_echo});
  rig.wait([&] { return rig.accepted.is_open(); });
  const auto call_back = [&](const byte_string& arguments) -> call_record& {
    call_record& record = rig.records.emplace_back();
    rig.accepted.call(message_of(echo_call(std::uint32_t(rig.records.size()), arguments)), {},
                      record.handler());
    return record;
  };
  CHECK(rig.finish(call_back({})).failure == errc::no_backchannel);
  rig.warm_up();
  for (const std::size_t size : {8U, 100000U}) {
    const byte_string arguments = patterned(size);
    for (int count = 0; count < 9; ++count)
      call_back(arguments);
    CHECK(rig.finish(call_back(arguments)).echoed(arguments));
  }
}

TEST_CASE("a repeat has the XID and the source port of the first try") {
  socket_server rig;
  const std::uint16_t port = rig.door.last_peer.port();
  call_record& repeated = rig.start_as(7, patterned(8), {.repeatable = true});
  call_record& lost = rig.start_as(8, {});
  const byte_string first = rig.hear_record();
  rig.say(std::span<const std::byte>(as_record(echo_reply(7, patterned(9000)))).first(5000));
  rig.peer.reset();
  CHECK(rig.finish(lost).failure == errc::connection_lost);
  CHECK(lost.failure.may_have_run());

  rig.accept();
  CHECK(rig.door.last_peer.port() == port);
  CHECK(same_bytes(rig.hear_record(), first));
  rig.say(as_record(echo_reply(7, patterned(8))));
  CHECK(rig.finish(repeated).echoed(patterned(8)));
  CHECK(rig.bed.client.context.count("calls_repeated") == 1);
}

TEST_CASE("a client can ask for a reserved source port") {
  testbed bed(on_tcp());
  raw_acceptor door;
  std::deque<client> clients;
  error refusal;
  for (int count = 0; count < 40 && !refusal; ++count) {
    clients.emplace_back(
        bed.client.engine, door.address(),
        client_options{.on_close = [&](const connection&, const error& why) { refusal = why; },
                       .reserved_port = true});
    REQUIRE(bed.run_until([&] { return refusal || clients.back().connection().is_open(); }));
    if (!refusal)
      CHECK(clients.back().connection().info().local.port() < 1024);
  }
  if (refusal) {
    CHECK(mentions(refusal, "CAP_NET_BIND_SERVICE"));
    skip("a reserved port, which this process may not bind");
  }
}

TEST_CASE("a client says why it has no connection") {
  SECTION("nothing listens") {
    pair_rig rig(on_tcp());
    rig.service.reset();
    rig.ours.emplace(rig.bed.client.engine, rig.bed.client_url(rig.port));
    const error& failure = rig.finish(rig.start(byte_string())).failure;
    CHECK(failure == errc::refused);
    CHECK(mentions(failure, "tcp://127.0.0.1:"));
  }
  SECTION("the server is full") {
    pair_rig rig(on_tcp(), {}, {.max_connections = 0});
    CHECK(mentions(rig.finish(rig.start(byte_string())).failure, "it may be full"));
    CHECK(rig.bed.server.context.count("connections_refused") != 0);
  }
}

TEST_CASE("a connection that the server keeps turning away takes no calls") {
  pair_rig rig(on_tcp(), {.max_reconnect_delay = std::chrono::milliseconds(1), .connections = 2},
               {.max_connections = 1});
  const context& owner = rig.bed.client.context;
  rig.wait([&] { return owner.count("connections_closed") == 1; });
  while (owner.count("connections_closed") < 10) {
    rig.start(byte_string());
    REQUIRE(rig.finish(rig.start(byte_string())).echoed({}));
  }
  CHECK(owner.count("calls_failed") == 0);

  rig.service.reset();
  rig.wait([&] { return owner.count("connections_closed") == owner.count("connections_opened"); });
  rig.server_settings.max_connections = 2;
  rig.listen();
  rig.hold = true;
  const std::size_t more_than_one_takes = rig.server_settings.transport.credits + 1;
  for (std::size_t count = 0; count < more_than_one_takes; ++count)
    rig.start(byte_string());
  rig.wait([&] { return rig.held.size() == more_than_one_takes; }); // Its probation ends.
}

TEST_CASE("a client whose host falls silent loses its connection") {
  socket_client rig({.transport = {.peer_timeout = std::chrono::seconds(1)}});
  rig.say(as_record(echo_call(7, {})));
  rig.hear_record();
  fall_silent(rig.peer->descriptor());
  rig.until([&] { return static_cast<bool>(rig.closed_by); });
  CHECK(mentions(rig.closed_by, "stopped answering"));
}

} // namespace rpcrdma::test
