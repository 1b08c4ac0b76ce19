// SPDX-License-Identifier: BSD-3-Clause

// One client with several connections.

#include "support/mentions.hpp"
#include "transport/rig.hpp"

#include <set>

namespace rpcrdma::test {
namespace {

struct connection_list {
  std::vector<connection> links; ///< The client's, as they came up.
};

/// Three connections of four credits each, which have all had their first reply.
struct several_rig : connection_list, pair_rig {
  explicit several_rig(const fabric_case& which = simulated_fabric())
      : pair_rig(which,
                 {.transport = with_echo_binding({.credits = 4}),
                  .on_connect = [this](const connection& up) { links.push_back(up); },
                  .connections = 3},
                 {.transport = with_echo_binding()}) {
    wait([&] { return links.size() == 3; });
    for (const connection& each : links)
      REQUIRE(finish(start(arguments, {.via = &each})).echoed(arguments));
    records.clear();
    hold = true;
  }

  /// How many of the held calls came by this connection of the client.
  [[nodiscard]] std::size_t held_from(const connection& link) const {
    return std::size_t(std::ranges::count(held, link.info().local.port(), [](const request& each) {
      return each.connection().info().peer.port();
    }));
  }
  void answer_all() {
    hold = false;
    while (!held.empty())
      answer_first();
  }

  byte_string arguments = echo_arguments({6000});
};

fabric_case any_transport() {
  const fabric_case tcp{.name = "tcp", .client_scheme = scheme::tcp, .server_scheme = scheme::tcp};
  return GENERATE_COPY(simulated_fabric(), fabric_case{.name = "iwarp"}, tcp);
}

} // namespace

TEST_CASE("calls go to the connection with room, under one space of XIDs") {
  several_rig rig(any_transport());
  for (int count = 0; count < 14; ++count)
    rig.start(rig.arguments);
  rig.wait([&] { return rig.held.size() == 12; });
  for (const connection& each : rig.links)
    CHECK(rig.held_from(each) == 4);
  CHECK(rig.bed.client.context.count("credit_waits") == 1); // The last has not had its turn yet.

  const std::uint32_t xid = rig.held.front().header().xid;
  rig.answer_all();
  std::set<std::uint32_t> xids{xid};
  for (call_record& each : rig.records) {
    REQUIRE(rig.finish(each).echoed(rig.arguments));
    xids.insert(each.answer.header().xid);
  }
  CHECK(xids.size() == 14);
}

TEST_CASE("the loss of one connection moves what may be repeated to the others") {
  several_rig rig(any_transport());
  for (int count = 0; count < 6; ++count)
    rig.start(rig.arguments, {.repeatable = count < 3});
  rig.wait([&] { return rig.held.size() == 6; });
  rig.service->stop_listening();
  rig.links.front().close();
  rig.wait([&] { return rig.held.size() == 7; });
  rig.answer_all();
  rig.wait([&] { return std::ranges::all_of(rig.records, &call_record::done); });
  CHECK(std::ranges::count_if(rig.records,
                              [&](auto& each) { return each.echoed(rig.arguments); }) == 5);
  CHECK(rig.bed.client.context.count("calls_repeated") == 1);
  CHECK(rig.bed.client.context.count("connections_opened") == 3);
}

TEST_CASE("a lost connection comes back with the next call") {
  several_rig rig;
  rig.answer_all();
  rig.links.front().close();
  rig.settle();
  rig.finish(rig.start(rig.arguments));
  rig.wait([&] { return rig.links.size() == 4; });
}

TEST_CASE("a call can name its connection, and then waits for it and ends with it") {
  several_rig rig(any_transport());
  const connection chosen = rig.links[1];
  for (int count = 0; count < 5; ++count)
    rig.start(rig.arguments, {.repeatable = true, .via = &chosen});
  call_record& free = rig.start(rig.arguments);
  rig.wait([&] { return rig.held.size() == 5; });
  CHECK(rig.held_from(chosen) == 4);

  chosen.close();
  for (std::size_t index = 0; index < 5; ++index) {
    CHECK(rig.finish(rig.records[index]).failure == errc::closed);
    CHECK(rig.records[index].failure.may_have_run() == (index < 4));
  }
  CHECK(mentions(rig.finish(rig.start(rig.arguments, {.via = &chosen})).failure,
                 "call_options::via"));
  rig.answer_all();
  CHECK(rig.finish(free).echoed(rig.arguments));
}

TEST_CASE("a reply on another connection does not complete a call") {
  scripted_responder rig(simulated_fabric(), {.connections = 2});
  rig.accept();
  rig.settle();
  call_record& call = rig.start(byte_string());
  rig.settle();
  raw_peer* carrier = rig.peers[0].received.empty() ? &rig.peers[1] : &rig.peers.front();
  const std::uint32_t xid = to_words(carrier->received.at(0).bytes).front();
  rig.peer = carrier == &rig.peers[1] ? &rig.peers.front() : &rig.peers[1];
  rig.reply_to(xid);
  rig.settle();
  CHECK_FALSE(call.done());
  rig.peer = carrier;
  rig.reply_to(xid);
  rig.wait([&] { return call.echoed({}); });
}

TEST_CASE("a client makes do with the connections that a server takes") {
  pair_rig rig(simulated_fabric(), {.connections = 4}, {.max_connections = 1});
  for (int count = 0; count < 200; ++count) {
    REQUIRE(rig.finish(rig.start(byte_string())).echoed({}));
    rig.bed.run_for(std::chrono::milliseconds(500));
  }
  CHECK(rig.bed.server.context.count("connections_refused") < 3 * 30); // Each backs off to 5 s.
}

TEST_CASE("calls fail once no connection is left to try") {
  const std::uint32_t attempts = GENERATE(0U, 3U);
  pair_rig rig(simulated_fabric(), {.reconnect_attempts = attempts, .connections = 4});
  if (GENERATE(false, true))
    rig.warm_up();
  rig.service.reset();
  for (int round = 0; round < 2; ++round) {
    const error& failure = rig.finish(rig.start(byte_string(), {.repeatable = true})).failure;
    CHECK((failure && failure != errc::timed_out));
  }
}

TEST_CASE("the number of connections is checked") {
  context owner;
  engine driver(owner);
  for (const std::uint32_t count : {0U, 17U})
    CHECK_THROWS_WITH(client(driver, "iwarp://127.0.0.1:1", {.connections = count}),
                      Catch::Contains("from 1 to 16"));
  CHECK_THROWS_WITH(client(driver, "iwarp://127.0.0.1:1",
                           {.transport = {.source = "127.0.0.1:4000"}, .connections = 2}),
                    Catch::Contains("cannot all have the port"));
}

} // namespace rpcrdma::test
