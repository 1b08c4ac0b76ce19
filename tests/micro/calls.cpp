// SPDX-License-Identifier: BSD-3-Clause
// Whole calls, with both ends on one engine.

#include "micro/null_fabric.hpp"
#include "micro/raw_end.hpp"
#include "simulator/network.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <benchmark/benchmark.h>

#include <vector>

namespace rpcrdma::bench {
namespace {

constexpr std::uint32_t micro_program = 0x2004'9002;
constexpr const char* micro_address = "rdma://127.0.0.1:20049"; // Never a real one.

/// Fills the Write chunk, if there is one.
void answer_micro_call(request call) {
  message results = call.start_reply();
  if (call.write_chunk_count() != 0)
    results.append_placeable(call.reply_buffer(call.write_chunk_room(0)));
  call.reply(std::move(results));
}

/// Makes batches of calls, each with a result of `size` bytes unless that is 0.
void time_calls(benchmark::State& state, context& owner, engine& driver, std::int64_t depth,
                std::size_t size, const auto& step) {
  const server responder(driver, micro_address, answer_micro_call);
  client requester(driver, micro_address);
  const buffer result = size == 0 ? buffer() : owner.allocate(size);
  const call_options options{.results = {&result, size == 0 ? 0U : 1U}};
  while (state.KeepRunningBatch(depth)) {
    std::int64_t waiting = depth;
    for (std::int64_t count = depth; count != 0; --count)
      requester.call(requester.start_call(micro_program, 1, 0), options,
                     [&waiting](const error& failure, const reply&) {
                       if (failure)
                         throw exception(failure);
                       --waiting;
                     });
    while (waiting != 0)
      step();
  }
}

/// The library's own work for an inline call.
void inline_call(benchmark::State& state) {
  context owner;
  engine driver(owner, {.spin = engine_options::always});
  attach_null_fabric(driver);
  time_calls(state, owner, driver, state.range(0), 0, [&driver] { driver.run_once(); });
}
BENCHMARK(inline_call)->ArgName("depth")->Arg(1)->Arg(6)->Arg(64);

/// With the verbs driver, and the simulator's checks of all that it posts.
void call_on_sim(benchmark::State& state) {
  context owner;
  engine driver(owner);
  sim::network network;
  network.attach(driver);
  time_calls(state, owner, driver, 1, std::size_t(state.range(0)), [&network] { network.run(); });
}
BENCHMARK(call_on_sim)->ArgName("result")->Arg(0)->Arg(65536);

/// A responder's work for a call whose Write chunk has this many segments of 4 KiB.
void respond_to_segments(benchmark::State& state) {
  context owner;
  engine driver(owner, {.spin = engine_options::always});
  attach_null_fabric(driver);
  const server responder(driver, micro_address, answer_micro_call);
  raw_end requester(driver, micro_address, {.exposes = true});
  while (!requester.is_up)
    driver.run_once();

  const std::vector<wire::segment> segments(std::size_t(state.range(0)),
                                            {wire::remote_key{7}, 4096, 0});
  const wire::chunk chunk = segments;
  const wire::message_header header{.xid = 1, .credits = 2, .writes = {&chunk, 1}};
  const wire::call_header rpc{1, micro_program, 1, 0};
  std::vector<std::byte> call(wire::encoded_size(header) + wire::encoded_size(rpc));
  wire::encode(rpc, std::span(call).subspan(wire::encode(header, call)));
  for ([[maybe_unused]] auto turn : state) {
    std::ranges::copy(call, requester.queues->send(call.size(), std::nullopt, nullptr));
    for (const std::size_t before = requester.replies; requester.replies == before;)
      driver.run_once();
  }
}
BENCHMARK(respond_to_segments)->ArgName("segments")->Arg(1)->Arg(16)->Arg(160);

} // namespace
} // namespace rpcrdma::bench
