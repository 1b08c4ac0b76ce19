// SPDX-License-Identifier: BSD-3-Clause
// The states of a memory window. The rig fails any test in which a key is invalidated twice.

#include "rig.hpp"

#include <fmt/format.h>

#include <set>

namespace rpcrdma::test {

using fabric::use;

TEST_CASE("one window serves call after call, past the wrap of its key") {
  rig lab;
  auto& [client, server] = lab.connect();
  const buffer block = filled(lab.client_context, 64, 0);
  const fabric::pin& source = server.pin(filled(lab.server_context, 64, 9), use::local);
  tally done;
  std::set<wire::remote_key> keys;
  for (int call = 0; call < 300; ++call) {
    fabric::pin& target = client.pin(block, use::remote_write);
    const wire::segment opened = client.queues->expose(target);
    keys.insert(opened.handle);
    lab.net.run();
    const bool remotely = call % 3 == 0;
    server.queues->write(source, 0, opened, nullptr);
    server.send(8, 0, remotely ? std::optional(opened.handle) : std::nullopt);
    lab.net.run();
    REQUIRE(client.arrivals.back().invalidated.has_value() == remotely);
    REQUIRE(client.queues->revoke(target, opened.handle, done) == remotely);
    lab.net.run();
    REQUIRE(lab.net.live().open_keys == 0);
  }
  CHECK(keys.size() == 256);
  CHECK(lab.net.live().windows == 1);
  CHECK(done.count == 200);
  CHECK(lab.client_context.count("windows_bound") == 300);
  CHECK(lab.client_context.count("local_invalidations") == 200);
  CHECK(lab.client_context.count("remote_invalidations") == 100);
}

TEST_CASE("a window whose key the peer ends early is not bound again until it is revoked") {
  rig lab;
  auto& [client, server] = lab.connect();
  const buffer block = filled(lab.client_context, 64, 0);
  fabric::pin& early = client.pin(block, use::remote_write);
  const auto early_key = client.queues->expose(early).handle;
  lab.net.run();
  server.send(8, 0, early_key);
  lab.net.run();
  std::ignore = client.queues->expose(client.pin(block, use::remote_write));
  tally done;
  CHECK(client.queues->revoke(early, early_key, done));
  lab.net.run();
  CHECK(lab.net.live().windows == 2);
  CHECK(lab.net.live().open_keys == 1);
}

TEST_CASE("a peer that invalidates a key after its reply cannot make us invalidate it again") {
  int survived = 0;
  int broke = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    rig lab(seed);
    sides& ends = lab.connect();
    fabric::pin& target = ends.client.pin(filled(lab.client_context, 64, 0), use::remote_write);
    const auto key = ends.client.queues->expose(target).handle;
    lab.net.run();
    tally done;
    ends.client.after_receive = [&] {
      if (ends.client.arrivals.size() == 1)
        CHECK_FALSE(ends.client.queues->revoke(target, key, done));
    };
    ends.server.send(8);
    ends.server.send(8, 0, key);
    lab.net.run();
    CHECK((ends.client.failure || done.count == 1));
    ++(ends.client.failure ? broke : survived);
  }
  CHECK(survived > 0);
  CHECK(broke > 0);
}

TEST_CASE("an invalidation that has arrived but not been handed over is not repeated") {
  rig lab;
  sides& ends = lab.connect();
  fabric::pin& target = ends.client.pin(filled(lab.client_context, 64, 0), use::remote_write);
  const auto key = ends.client.queues->expose(target).handle;
  lab.net.run();
  ends.server.send(8, 0, key);
  REQUIRE(lab.net.run_until([&] { return lab.net.live().open_keys == 0; }));
  REQUIRE(ends.client.arrivals.empty());
  tally done;
  CHECK_FALSE(ends.client.queues->revoke(target, key, done));
  lab.net.run();
  CHECK(done.count == 1);
  CHECK_FALSE(ends.client.failure);
  CHECK(lab.client_context.count("local_invalidations") == 0);
}

TEST_CASE("MW_BIND_ERR names the request, the key, its state and a cause") {
  const bool on_bind = GENERATE(true, false);
  rig lab;
  side& client = lab.connect().client;
  lab.net.inject(on_bind ? sim::fault::failed_bind : sim::fault::failed_invalidation);
  fabric::pin& target = client.pin(filled(lab.client_context, 64, 0), use::remote_write);
  const auto key = client.queues->expose(target).handle;
  lab.net.run();
  tally done;
  CHECK_FALSE(client.queues->revoke(target, key, done));
  lab.net.run();

  CHECK(client.failure == errc::fabric_failure);
  CHECK(mentions(client.failure,
                 fmt::format("{} of key {:#010x} (state: {})", on_bind ? "BIND_MW" : "LOCAL_INV",
                             static_cast<std::uint32_t>(key), on_bind ? "bound" : "invalidating")));
  CHECK(mentions(client.failure, "MW_BIND_ERR"));
  CHECK(mentions(client.failure, "most likely"));
  CHECK(done.count == 0);
  client.queues.reset();
  CHECK(lab.net.live().windows == 0);

  side& next = lab.connect().client;
  std::ignore = next.queues->expose(next.pin(filled(lab.client_context, 64, 0), use::remote_read));
  lab.net.run();
  CHECK(lab.net.live().open_keys == 1);
}

TEST_CASE("a device without windows gets regions, and refuses to be asked for windows") {
  rig lab(1, {.windows = false});
  CHECK(lab.connect().client.queues->properties().registration == registration::region);
  lab.server_options.registration = registration::window; // It exposes nothing.
  lab.connect();
  lab.client_options.registration = registration::window;
  CHECK(lab.try_connect().client.failure == errc::unsupported);
}

} // namespace rpcrdma::test
