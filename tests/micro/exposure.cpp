// SPDX-License-Identifier: BSD-3-Clause
// What it costs to open memory to the peer and close it again, in each registration mode, and the
// size below which copying into the pool is cheaper than registering lent memory.
//
// These run on `iwarp://`, or on the adapter whose address is in RPCRDMA_TEST_DEVICE.

#include "micro/raw_end.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace rpcrdma::bench {
namespace {

enum class payload_source : std::uint8_t { pool, lent, copied };

url exposure_address() {
  const char* device = std::getenv("RPCRDMA_TEST_DEVICE"); // NOLINT(concurrency-mt-unsafe)
  url address = "iwarp://127.0.0.1:0";
  if (device != nullptr) {
    address.scheme = scheme::rdma;
    address.host = device;
  }
  return address;
}

void time_exposure(benchmark::State& state, registration mode, payload_source source) {
  struct flag final : fabric::completion {
    void on_complete() override { is_set = true; }
    bool is_set = false;
  } dead;
  context owner;
  engine driver(owner, {.spin = engine_options::always});
  const server peer(driver, exposure_address(), [](request call) { call.discard(); });
  std::vector<std::byte> own(std::size_t(state.range(0)));
  const buffer block = owner.allocate(own.size());
  fabric::pin pinned;
  const raw_end end(driver, peer.address(), {.exposes = true, .registration = mode});
  while (!end.is_up)
    driver.run_once();

  for ([[maybe_unused]] auto turn : state) {
    if (source == payload_source::copied)
      std::ranges::copy(own, block.data());
    if (error failure =
            end.queues->pin_memory(source == payload_source::lent ? buffer::lend(own) : block,
                                   fabric::use::remote_read, pinned))
      throw exception(std::move(failure));
    const wire::segment exposed = end.queues->expose(pinned);
    for (dead.is_set = end.queues->revoke(pinned, exposed.handle, dead); !dead.is_set;)
      driver.run_once();
    pinned = {};
  }
}

void expose_and_revoke(benchmark::State& state, registration mode, payload_source source) {
  try {
    time_exposure(state, mode, source);
  } catch (const exception& failure) {
    state.SkipWithError(failure.what());
  }
}

// The type of `each` changes its name between versions of Google Benchmark.
constexpr auto payload_sizes = [](auto* each) {
  each->ArgName("bytes")->RangeMultiplier(4)->Range(4096, std::int64_t{1} << 20U)->UseRealTime();
};

BENCHMARK_CAPTURE(expose_and_revoke, window_pool, registration::window, payload_source::pool)
    ->Apply(payload_sizes);
BENCHMARK_CAPTURE(expose_and_revoke, window_lent, registration::window, payload_source::lent)
    ->Apply(payload_sizes);
BENCHMARK_CAPTURE(expose_and_revoke, window_copied, registration::window, payload_source::copied)
    ->Apply(payload_sizes);
BENCHMARK_CAPTURE(expose_and_revoke, region_lent, registration::region, payload_source::lent)
    ->Apply(payload_sizes);
BENCHMARK_CAPTURE(expose_and_revoke, region_copied, registration::region, payload_source::copied)
    ->Apply(payload_sizes);

} // namespace
} // namespace rpcrdma::bench
