// SPDX-License-Identifier: BSD-3-Clause
#include "engine/memory.hpp"
#include "support/catch.hpp"

#include <rpcrdma/context.hpp>

#include <atomic>
#include <cstring>
#include <thread>

namespace rpcrdma::test {

TEST_CASE("pool buffers are page-aligned, shared by their slices, and used again") {
  context pool;
  buffer whole = pool.allocate(5000);
  const std::byte* address = whole.data();
  CHECK(reinterpret_cast<std::uintptr_t>(address) % 4096 == 0);
  CHECK_THROWS_AS(whole.slice(4999, 2), std::out_of_range);

  buffer part = whole.slice(100, 7);
  whole = {};
  CHECK(pool.count("memory_in_use_bytes") == 8192);
  part = {};
  CHECK(pool.count("memory_in_use_bytes") == 0);
  CHECK(pool.allocate(8192).data() == address);
}

TEST_CASE("the budget holds, and idle blocks make room for other sizes") {
  context pool({.memory = std::size_t{1} << 20U});
  std::vector<buffer> held;
  for (buffer next; !(next = pool.try_allocate(4096)).empty();)
    held.push_back(next);
  CHECK(held.size() == 224); // An eighth is kept for receives and Send buffers.
  CHECK_THROWS_AS(pool.allocate(1), exception);

  held.clear();
  CHECK(pool.allocate(800'000).size() == 800'000);
  CHECK(pool.count("memory_mapped_bytes") <= std::size_t{1} << 20U);
  CHECK(pool.try_allocate(~std::size_t{0}).empty());
}

TEST_CASE("borrowed blocks that are never returned leave room for a connection") {
  const auto pool = std::make_shared<detail::memory>(std::size_t{1} << 20U);
  std::vector<buffer> held;
  for (buffer next; !(next = pool->allocate(4096)).empty();)
    held.push_back(next);
  for (buffer next; !(next = pool->borrow(4096)).empty();)
    held.push_back(next);
  CHECK(held.size() == 224 + 16);
  CHECK(pool->allocate_control(65536).size() == 65536);
}

TEST_CASE("buffers outlive their context, and a region says when it is free") {
  std::array<std::byte, 64> own{};
  bool released = false;
  buffer pooled;
  buffer registered;
  {
    context pool;
    pooled = pool.allocate(16);
    registered = pool.register_region(own, [&] { released = true; }).slice(8, 8);
  }
  std::memset(pooled.data(), 1, pooled.size());
  CHECK(registered.data() == &own[8]);
  CHECK_FALSE(released);
  std::thread([last = std::move(registered)] {}).join();
  CHECK(released);
}

TEST_CASE("threads that share a small pool never share a block") {
  context pool({.memory = std::size_t{128} * 1024});
  std::atomic<int> clashes = 0;
  std::atomic<int> blocks = 0;
  const auto churn = [&](int mark) {
    for (std::size_t round = 0; round < 5000; ++round) {
      const buffer block = pool.try_allocate(4096 * (1 + (round % 11)));
      if (block.empty())
        continue;
      ++blocks;
      block.bytes().front() = std::byte(mark);
      std::this_thread::yield();
      clashes += int(block.bytes().front() != std::byte(mark));
    }
  };
  std::thread second(churn, 2);
  churn(1);
  second.join();
  CHECK(blocks > 5000);
  CHECK(clashes == 0);
  CHECK(pool.count("memory_in_use_bytes") == 0);
}

} // namespace rpcrdma::test
