// SPDX-License-Identifier: BSD-3-Clause
#include "contract.hpp"

namespace rpcrdma::test {
namespace {

/// IB and RoCE pad private data with zeros.
bool is_padded_copy(const byte_string& seen, const byte_string& sent) {
  byte_string padded = sent;
  padded.resize(std::max(seen.size(), sent.size()));
  return seen == padded;
}

TEST_CASE("both ends learn the other's address and private data", "[contract][address]") {
  FOR_EACH_FABRIC(fabric);
  const auto size = GENERATE(as<std::size_t>(), 0, 8, 56);
  testbed bed(fabric);
  raw_listener door(bed);
  CHECK(door.port() != 0);
  raw_peer client;
  raw_peer server;
  client.own_private_data = patterned(size, 1);
  server.own_private_data = patterned(size, 2);

  start_connect(bed, client, door.port());
  REQUIRE(bed.run_until([&] { return !door.requests.empty(); }));
  const endpoint caller = door.requests.front()->peer();
  CHECK_FALSE(client.established);
  door.accept(server);
  REQUIRE(bed.run_until([&] { return client.established; }));

  CHECK(is_padded_copy(server.peer_private_data, client.own_private_data));
  CHECK(is_padded_copy(client.peer_private_data, server.own_private_data));
  const auto& near = client.pair->properties();
  const auto& far = server.pair->properties();
  CHECK(near.peer.to_string() == door.listener->local().to_string());
  CHECK(far.local.to_string() == near.peer.to_string());
  CHECK(far.peer.to_string() == caller.to_string());
  CHECK(near.local.host() == caller.host());
  CHECK_FALSE(near.device.empty());
  CHECK(near.receives >= fabric::queue_pair_options().min_receives);
  CHECK(near.can_take_invalidate == (near.registration == registration::window));
  if (fabric.registration != registration::automatic)
    CHECK(near.registration == fabric.registration);
}

TEST_CASE("a connection works over IPv6", "[contract][address]") {
  FOR_EACH_FABRIC(fabric);
  fabric_case over_ipv6 = fabric;
  if (!fabric.on_device)
    over_ipv6.host = fabric.simulated ? "2001:db8::1" : "::1";
  else if (fabric.host.find(':') == std::string::npos)
    return; // The device is tested on IPv6 by giving that address.
  testbed bed(over_ipv6);
  raw_connection link(bed);
  tell(bed, link.client, link.server);
  tell(bed, link.server, link.client);
  CHECK(link.client.pair->properties().peer.data()->sa_family == AF_INET6);
  CHECK(link.server.pair->properties().peer.data()->sa_family == AF_INET6);
}

TEST_CASE("a request that is dropped is refused, and the listener carries on", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_listener door(bed);
  raw_peer unwanted;
  start_connect(bed, unwanted, door.port());
  REQUIRE(bed.run_until([&] { return !door.requests.empty(); }));
  door.requests.clear();
  await_failure(bed, unwanted);
  CHECK(unwanted.failure.code() == errc::refused);
  CHECK_FALSE(unwanted.established);

  raw_peer client;
  raw_peer server;
  start_connect(bed, client, door.port());
  door.accept(server);
  CHECK(bed.run_until([&] { return client.established; }));
}

TEST_CASE("a port with no listener refuses, and the error names it", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  const std::uint16_t port = raw_listener(bed).port();
  raw_peer client;
  start_connect(bed, client, port);
  CHECK_FALSE(client.failure); // Failures are events.
  await_failure(bed, client);
  CHECK(client.failure.code() == errc::refused);
  CHECK(mentions(client.failure, std::to_string(port)));
}

TEST_CASE("a port is in use until its listener goes, and no longer", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_listener door(bed);
  const std::uint16_t port = door.port();
  error refusal;
  try {
    const raw_listener rival(bed, port);
  } catch (const exception& failure) {
    refusal = failure.cause();
  }
  CHECK(refusal.code() == errc::address_in_use);
  CHECK(mentions(refusal, "port " + std::to_string(port) + " in use"));

  raw_peer client;
  raw_peer server;
  start_connect(bed, client, port);
  door.accept(server);
  REQUIRE(bed.run_until([&] { return client.established; }));
  server.pair.reset();
  door.listener.reset();
  CHECK(raw_listener(bed, port).port() == port);
}

TEST_CASE("a disconnect is reported once, after the Sends that came before it", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  const bool client_leaves = GENERATE(true, false);
  testbed bed(fabric);
  raw_connection link(bed);
  tell(bed, link.client, link.server);
  await_completions(bed, link.client, 1);
  raw_peer& leaver = client_leaves ? link.client : link.server;
  raw_peer& stayer = client_leaves ? link.server : link.client;
  stayer.received.clear();
  leaver.completions = 0;

  for (std::uint32_t i = 0; i < 5; ++i)
    leaver.send(patterned(100, i));
  await_completions(bed, leaver, 5);
  leaver.pair.reset();
  await_failure(bed, stayer);
  CHECK(stayer.failure.code() == errc::connection_lost);
  CHECK(stayer.received.size() == 5);
  CHECK_FALSE(leaver.failure);

  const std::size_t completed = stayer.completions;
  stayer.send(patterned(4096)); // Accepted and ignored.
  bed.run_for(std::chrono::milliseconds(5));
  CHECK(stayer.completions == completed);
}

TEST_CASE("a client may give up at any point of the handshake", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  if (!fabric.cancels_connect) {
    skip("giving up a connect on " + fabric.name + ", where the kernel waits");
    return;
  }
  testbed bed(fabric);
  raw_listener door(bed);
  raw_peer hasty;
  if (fabric.outlives_early_close) {
    start_connect(bed, hasty, door.port());
    hasty.pair.reset();
  } else {
    skip("leaving at once on " + fabric.name + ", which ends siw's listener");
  }

  raw_peer impatient;
  start_connect(bed, impatient, door.port());
  REQUIRE(bed.run_until([&] { return !door.requests.empty(); }));
  impatient.pair.reset();
  if (!fabric.outlives_early_close) // Linux can crash if siw meets the close during the accept.
    bed.run_for(std::chrono::milliseconds(200));
  raw_peer server;
  server.pair = door.requests.front()->accept(
      bed.server.loop(), fabric.configure<fabric::queue_pair_options>(), server);
  await_failure(bed, server);
  CHECK_FALSE((hasty.established || hasty.failure || impatient.established || impatient.failure));
}

} // namespace
} // namespace rpcrdma::test
