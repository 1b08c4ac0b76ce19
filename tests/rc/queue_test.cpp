// SPDX-License-Identifier: BSD-3-Clause
// The send queue, the Send buffers and the shared completion queues.

#include "rig.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<std::size_t> allocations{0};
}

// NOLINTBEGIN(*-no-malloc)
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<std::size_t>(size, 1));
}
void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
// NOLINTEND(*-no-malloc)

namespace rpcrdma::test {

using fabric::use;

TEST_CASE("a chain longer than the send queue goes in parts, in order") {
  const auto depth = GENERATE(1U, 2U, 5U, 1024U);
  rig lab(depth, {.queue_depth = depth});
  sides& ends = lab.connect();
  const buffer target = filled(lab.client_context, 300, 0);
  const auto opened = ends.client.queues->expose(ends.client.pin(target, use::remote_write));
  lab.net.run();
  const fabric::pin& source = ends.server.pin(filled(lab.server_context, 300, 3), use::local);
  for (std::uint32_t at = 0; at < 300; ++at)
    ends.server.queues->write(source, at, {opened.handle, 1, opened.offset + at}, nullptr);
  tally done;
  ends.server.send(1000, 4, std::nullopt, &done);
  ends.client.after_receive = [&] { CHECK(is_all(target.bytes(), 3)); };
  lab.net.run();
  CHECK(ends.client.arrivals.size() == 1);
  CHECK(done.count == 1);
}

TEST_CASE("Sends of every size arrive whole") {
  rig lab(1, {.inline_size = GENERATE(0U, 80U, 220U)});
  auto& [client, server] = lab.connect();
  for (const std::size_t size : {0U, 1U, 80U, 81U, 220U, 221U, 4096U}) {
    client.send(size, 6);
    lab.net.run();
    CHECK(server.arrivals.back().size == size);
    CHECK(server.arrivals.back().last == std::byte(size != 0 ? 6 : 0));
  }
}

TEST_CASE("a stalled connection that holds every shared Send buffer starves no other") {
  rig lab(1, {}, std::size_t{1} << 20U);
  engine stalled_engine(lab.client_context);
  lab.net.attach(stalled_engine);
  sides& stalled = lab.connect(&stalled_engine);
  sides& healthy = lab.connect();
  lab.net.freeze(stalled_engine);
  for (std::uint8_t count = 0; count < 60; ++count)
    stalled.server.send(4096, count);
  lab.net.run();
  for (std::uint8_t count = 0; count < 60; ++count)
    healthy.server.send(4096, count);
  lab.net.run();
  CHECK(stalled.client.arrivals.empty());
  lab.net.freeze(stalled_engine, false);
  lab.net.run();
  for (const sides* each : {&healthy, &stalled}) {
    CHECK(each->client.arrivals.size() == 60);
    for (std::size_t index = 0; index < each->client.arrivals.size(); ++index)
      CHECK(each->client.arrivals[index].last == static_cast<std::byte>(index));
  }
  stalled.client.queues.reset();
}

TEST_CASE("Sends cannot pile up without limit") {
  rig lab(1, {.queue_depth = 4});
  lab.server_options.sends = 10;
  side& server = lab.connect().server;
  lab.net.freeze(lab.client_engine);
  for (int count = 0; count < 4 + 10 + 1; ++count) {
    CHECK_FALSE(server.failure);
    server.send(8);
    lab.net.run();
  }
  CHECK(server.failure == errc::protocol_violation);
}

TEST_CASE("closing a connection neither loses nor hands over another's completions") {
  rig lab(GENERATE(range(0U, 8U)));
  sides& closing = lab.connect();
  sides& staying = lab.connect();
  for (std::uint8_t count = 0; count < 50; ++count) {
    closing.client.send(8);
    staying.client.send(8, count);
  }
  staying.server.after_receive = [&] {
    const std::size_t before = staying.server.arrivals.size();
    closing.server.queues.reset();
    CHECK(staying.server.arrivals.size() == before);
  };
  lab.net.run();
  REQUIRE(staying.server.arrivals.size() == 50);
  CHECK(staying.server.arrivals.back().last == std::byte{49});
}

TEST_CASE("few completion queues serve many connections, and hold a flush of them all") {
  rig lab;
  for (int count = 0; count < 40; ++count)
    lab.connect();
  CHECK(lab.net.live().completion_queues == 2 * 3);
  for (sides& each : lab.connections)
    for (int count = 0; count < 70; ++count)
      each.client.send(8);
  lab.net.step();
  lab.net.inject(sim::fault::device_removal);
  lab.net.run();
  for (const sides& each : lab.connections)
    CHECK(each.client.failure == errc::device_removed);
}

TEST_CASE("a call with a window allocates nothing once the connection is warm") {
  rig lab;
  sides& ends = lab.connect();
  const buffer block = filled(lab.client_context, 4096, 0);
  const fabric::pin& source = ends.server.pin(filled(lab.server_context, 4096, 1), use::local);
  fabric::pin target;
  tally done;
  const auto call = [&] {
    std::ignore = ends.client.queues->pin_memory(block, use::remote_write, target);
    const auto opened = ends.client.queues->expose(target);
    ends.client.send(100);
    lab.net.run();
    ends.server.queues->write(source, 0, opened, nullptr);
    ends.server.send(1000);
    lab.net.run();
    std::ignore = ends.client.queues->revoke(target, opened.handle, done);
    lab.net.run();
    ends.client.arrivals.clear();
    ends.server.arrivals.clear();
  };
  call();
  call();
  const std::size_t before = allocations;
  for (int count = 0; count < 200; ++count)
    call();
  CHECK(allocations == before);
  CHECK(done.count == 202);
}

} // namespace rpcrdma::test
