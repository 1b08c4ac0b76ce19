// SPDX-License-Identifier: BSD-3-Clause
// Each fault, at each step of a connection's life.

#include "fabric/rc/errors.hpp"
#include "rig.hpp"

#include <cerrno>

namespace rpcrdma::test {
namespace {

using fabric::use;

/// A connect and one call with a Read chunk and a Write chunk. True if it got through.
bool attempt_call(rig& lab, tally& done) {
  sides& ends = lab.try_connect();
  side& client = ends.client;
  side& server = ends.server;
  const auto pinned = [](side& on, const buffer& memory, use purpose) {
    fabric::pin& made = on.pins.emplace_back(memory, fabric::pin()).second;
    return on.queues->pin_memory(memory, purpose, made) ? nullptr : &made;
  };
  if (!client.is_up || !server.is_up)
    return false;
  const buffer result = filled(lab.client_context, 3000, 0);
  fabric::pin* from = pinned(client, filled(lab.client_context, 3000, 8), use::remote_read);
  fabric::pin* to = pinned(client, result, use::remote_write);
  const fabric::pin* relay = pinned(server, filled(lab.server_context, 3000, 0), use::read_sink);
  if (from == nullptr || to == nullptr || relay == nullptr)
    return false;

  const auto argument = client.queues->expose(*from);
  const auto room = client.queues->expose(*to);
  client.send(500);
  lab.net.run();
  if (server.arrivals.empty())
    return false;
  server.queues->read(*relay, 0, argument, &done);
  lab.net.run();
  if (done.count == 0)
    return false;
  const bool remotely = client.queues->properties().can_take_invalidate;
  server.queues->write(*relay, 0, room, nullptr);
  server.send(60, 0, remotely ? std::optional(room.handle) : std::nullopt);
  lab.net.run();
  if (client.arrivals.empty())
    return false;
  CHECK(is_all(result.bytes(), 8));
  int expected = done.count;
  expected += client.queues->revoke(*from, argument.handle, done) ? 0 : 1;
  expected += client.queues->revoke(*to, room.handle, done) ? 0 : 1;
  lab.net.run();
  CHECK((done.count == expected || client.failure));
  return done.count == expected;
}

} // namespace

TEST_CASE("a fault at any step leaks nothing, and the next connection works") {
  using sim::fault;
  const auto mode = GENERATE(registration::window, registration::region);
  const auto what = GENERATE(fault::disconnect, fault::failed_post, fault::failed_registration,
                             fault::failed_bind, fault::failed_invalidation, fault::refused_connect,
                             fault::device_removal);
  const bool of_windows = what == fault::failed_bind || what == fault::failed_invalidation;
  if (of_windows && mode == registration::region)
    return;

  int failed = 0;
  for (std::uint64_t step = 1; step < 50; ++step) {
    CAPTURE(mode, what, step);
    std::array<tally, 3> done;
    rig lab(step);
    lab.client_options.registration = mode;
    lab.client_options.receives = lab.server_options.receives = 8;
    lab.net.inject(what, step);
    int lost = attempt_call(lab, done[0]) ? 0 : 1;
    // If one end has failed, the other has heard.
    if (const auto& [client, server] = lab.connections.back(); client.is_up && server.is_up)
      CHECK(bool(client.failure) == bool(server.failure));
    // The fault may still be to come, but it costs one call at most.
    for (std::size_t next = 1; next < done.size(); ++next) {
      lab.connections.back().client.queues.reset();
      lab.net.restore_device();
      lost += attempt_call(lab, done.at(next)) ? 0 : 1;
    }
    CHECK(lost <= 1);
    failed += lost;
    CHECK(lab.net.refusals().empty());
  }
  CHECK(failed > 0);
}

TEST_CASE("every Send that arrived before a break is handed over before the failure") {
  rig lab(GENERATE(range(0U, 20U)));
  auto& [client, server] = lab.connect();
  tally done;
  for (int count = 0; count < 50; ++count)
    client.send(8, 0, std::nullopt, &done);
  REQUIRE(lab.net.run_until([&] { return done.count == 50; }));
  client.queues.reset();
  lab.net.run();
  CHECK(server.arrivals.size() == 50);
  CHECK(server.failure == errc::connection_lost);
}

TEST_CASE("without its device, a connection says so") {
  rig lab;
  const side& earlier = lab.connect().server;
  lab.net.inject(sim::fault::device_removal);
  CHECK(lab.try_connect().client.failure == errc::no_device);
  CHECK(earlier.failure == errc::device_removed);
  lab.net.restore_device();
  lab.connect();
}

// Linux gives these in siw_qp_sq_process and siw_post_send, once the peer's socket has closed.
TEST_CASE("each way in which siw reports a departed peer is a lost connection") {
  ibv_wc entry{};
  entry.status = IBV_WC_LOC_QP_OP_ERR;
  fabric::rc::capabilities device;
  CHECK(fabric::rc::completion_failure("a Send", entry, device) == errc::fabric_failure);
  device.is_siw = true;
  CHECK(fabric::rc::completion_failure("a Send", entry, device) == errc::connection_lost);
  for (const int number : {ENOTCONN, ECONNRESET, EPIPE})
    CHECK(fabric::rc::call_failure("posting", number) == errc::connection_lost);
}

} // namespace rpcrdma::test
