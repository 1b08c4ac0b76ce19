// SPDX-License-Identifier: BSD-3-Clause
// Protection domains, registrations, and the budget.

#include "rig.hpp"

namespace rpcrdma::test {

using fabric::use;

TEST_CASE("connections share a domain unless it would hold remote rights") {
  const auto domains_for_three = [](sim::options device, registration mode) {
    rig lab(1, device);
    lab.client_options.registration = lab.server_options.registration = mode;
    for (int count = 0; count < 3; ++count) {
      auto& [client, server] = lab.connect();
      const auto opened =
          client.queues->expose(client.pin(filled(lab.client_context, 64, 5), use::remote_read));
      lab.net.run();
      const buffer sink = filled(lab.server_context, 64, 0);
      server.queues->read(server.pin(sink, use::read_sink), 0, opened, nullptr);
      lab.net.run();
      CHECK(is_all(sink.bytes(), 5));
    }
    return lab.net.live().domains;
  };
  CHECK(domains_for_three({}, registration::window) == 2);
  CHECK(domains_for_three({}, registration::region) == 2 + 3);
  CHECK(domains_for_three({.windows = false, .iwarp = true}, registration::region) == 2 + 6);
}

TEST_CASE("an application's region is registered once, for both directions and all connections") {
  std::vector<std::byte> memory(20000);
  rig lab;
  side& first = lab.connect().client;
  side& second = lab.connect().client;
  const std::size_t before = lab.net.live().regions;
  const buffer whole = lab.client_context.register_region(memory);
  std::ignore = first.queues->expose(first.pin(whole.slice(0, 100), use::remote_read));
  std::ignore = second.queues->expose(second.pin(whole.slice(9000, 100), use::remote_write));
  lab.net.run();
  CHECK(lab.net.live().regions == before + 1);
  CHECK(lab.net.live().open_keys == 2);
}

TEST_CASE("a region larger than the budget is registered piece by piece") {
  std::vector<std::byte> memory(std::size_t{2} << 20U);
  rig lab(1, {}, std::size_t{1} << 20U);
  side& server = lab.connect().server;
  const buffer whole = lab.server_context.register_region(memory);
  CHECK(server.pin(whole.slice(4096, 8192), use::local).owned != nullptr);
  fabric::pin all;
  CHECK(server.queues->pin_memory(whole, use::local, all) == errc::no_memory);
}

TEST_CASE("lent memory may be read-only") {
  std::vector<std::byte> constant(5000, std::byte{7});
  rig lab;
  lab.client_options.registration = GENERATE(registration::window, registration::region);
  lab.net.mark_read_only(constant);
  auto& [client, server] = lab.connect();
  const buffer lent = buffer::lend(constant);
  const auto opened = client.queues->expose(client.pin(lent, use::remote_read));
  lab.net.run();
  const buffer sink = filled(lab.server_context, 5000, 0);
  server.queues->read(server.pin(sink, use::read_sink), 0, opened, nullptr);
  lab.net.run();
  CHECK(is_all(sink.bytes(), 7));

  server.pin(lent, use::local);
  fabric::pin target;
  CHECK(mentions(client.queues->pin_memory(lent, use::remote_write, target), "read-only"));
}

TEST_CASE("when the kernel refuses to pin, idle blocks make way, and then the limit is named") {
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  std::vector<std::byte> memory(2 * mebibyte);
  rig lab(1, {.locked_memory = 2 * mebibyte});
  side& server = lab.connect().server;
  server.pin(lab.server_context.allocate(mebibyte), use::local);
  server.pins.clear();
  server.pin(buffer::lend(std::span(memory).first(mebibyte)), use::local);
  fabric::pin more;
  const error refusal =
      server.queues->pin_memory(buffer::lend(std::span(memory).last(mebibyte)), use::local, more);
  CHECK(refusal == errc::no_memory);
  CHECK(mentions(refusal, "RLIMIT_MEMLOCK"));
}

TEST_CASE("with little memory, later connections get fewer receives, and the last is refused") {
  rig lab(1, {}, std::size_t{1} << 20U);
  // Half of the budget is for control memory, and a quarter of that is 32 pages. One is for Sends.
  CHECK(lab.connect().server.queues->properties().receives == 31);
  std::uint32_t fewest = 31;
  while (lab.try_connect().server.is_up) {
    CHECK(lab.connections.back().server.queues->properties().receives <= fewest);
    fewest = lab.connections.back().server.queues->properties().receives;
  }
  CHECK(fewest == lab.server_options.min_receives);
  CHECK(lab.connections.back().server.failure == errc::no_memory);
}

TEST_CASE("destroying a queue pair kills its keys, though their pins live on") {
  std::vector<std::byte> memory(64);
  rig lab;
  lab.client_options.registration = GENERATE(registration::window, registration::region);
  side& client = lab.connect().client;
  std::ignore = client.queues->expose(client.pin(buffer::lend(memory), use::remote_write));
  lab.net.run();
  REQUIRE(lab.net.live().open_keys == 1);
  client.queues.reset();
  CHECK(lab.net.live().open_keys == 0);
}

} // namespace rpcrdma::test
