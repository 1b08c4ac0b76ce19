// SPDX-License-Identifier: BSD-3-Clause
// What works on bytes alone: the wire codec, the NFS binding and the chunk planner.

#include "transport/chunk_plan.hpp"

#include <rpcrdma/nfs.hpp>
#include <rpcrdma/rpcrdma.hpp>

#include <benchmark/benchmark.h>

#include <array>
#include <vector>

namespace rpcrdma::bench {
namespace {

/// A transport header whose one Write chunk has this many segments, or none.
class sample_header {
public:
  explicit sample_header(std::int64_t segments)
      : segments_(std::size_t(segments), {wire::remote_key{7}, 4096, 0}), chunk_(segments_),
        header{.xid = 1, .credits = 64, .writes = {&chunk_, segments == 0 ? 0U : 1U}},
        bytes(wire::encoded_size(header)) {
    wire::encode(header, bytes);
  }

private:
  std::vector<wire::segment> segments_;
  wire::chunk chunk_;

public:
  wire::message_header header;
  std::vector<std::byte> bytes;
};

void encode_transport_header(benchmark::State& state) {
  sample_header sample(state.range(0));
  for ([[maybe_unused]] auto turn : state)
    benchmark::DoNotOptimize(wire::encode(sample.header, sample.bytes));
}
BENCHMARK(encode_transport_header)->ArgName("segments")->Arg(0)->Arg(16)->Arg(160);

/// Decodes it, and visits every segment.
void decode_transport_header(benchmark::State& state) {
  const sample_header sample(state.range(0));
  for ([[maybe_unused]] auto turn : state) {
    wire::header header;
    std::uint64_t length = 0;
    if (wire::decode(sample.bytes, header) == wire::status::ok)
      for (const wire::chunk_view chunk : header.writes)
        length += chunk.total_length();
    if (header.size != sample.bytes.size() || length != 4096 * std::uint64_t(state.range(0)))
      return state.SkipWithError("the header did not come back");
  }
}
BENCHMARK(decode_transport_header)->ArgName("segments")->Arg(0)->Arg(16)->Arg(160);

void encode_and_decode_rpc_header(benchmark::State& state) {
  const std::array<std::byte, 32> credential{};
  const wire::call_header sent{1, 100003, 3, 6, {wire::auth_flavor::sys, credential}};
  std::array<std::byte, wire::max_rpc_header_size> bytes{};
  for ([[maybe_unused]] auto turn : state) {
    wire::call_header received;
    if (wire::decode(std::span(bytes).first(wire::encode(sent, bytes)), received) !=
        wire::status::ok)
      return state.SkipWithError("the header did not come back");
  }
}
BENCHMARK(encode_and_decode_rpc_header);

/// Walks a call that ends in one WRITE of 4 KiB, after these words.
void nfs_binding_walk(benchmark::State& state, std::uint32_t version, std::uint32_t procedure,
                      const std::vector<std::uint32_t>& words) {
  struct counting_visitor final : binding::visitor {
    bool item(std::size_t /*offset*/, std::uint32_t /*length*/) override { return ++items != 0; }
    void expect_result(std::uint32_t /*max_length*/) override {}
    void absent_result() override {}
    benchmark::IterationCount items = 0;
  } found;
  const wire::call_header header{1, 100003, version, procedure};
  message call(header);
  for (const std::uint32_t word : words)
    call.append_u32(word);
  call.append_u32(4096);
  call.append(std::vector<std::byte>(4096));
  const auto rules = nfs_binding();
  const reader arguments(call, wire::encoded_size(header));
  for ([[maybe_unused]] auto turn : state)
    benchmark::DoNotOptimize(rules->walk_call(header, arguments, found));
  if (found.items != state.iterations())
    state.SkipWithError("the binding did not find the data");
}
// clang-format off
BENCHMARK_CAPTURE(nfs_binding_walk, v3_write, 3, 7, {8, 1, 1,  0, 0,  4096,  0});
BENCHMARK_CAPTURE(nfs_binding_walk, v41_write, 4, 1, {
    0, 1, 3,                     // No tag, minor version 1, three operations:
    53, 1, 1, 1, 1, 1, 0, 0, 0,  // SEQUENCE,
    22, 8, 1, 1,                 // PUTFH,
    38, 0, 1, 1, 1, 0, 0, 0});   // and WRITE.
// clang-format on

/// Plans a call with this many marked items of 8 KiB.
void plan_a_call(benchmark::State& state) {
  message call(wire::call_header{1, 100003, 4, 1});
  std::vector<std::byte> payload(8192);
  for (std::int64_t count = state.range(0); count != 0; --count)
    call.append_placeable(buffer::lend(payload));
  const detail::message_body& body = detail::body_of(call);
  detail::call_shape shape;
  shape.call = &body;
  shape.items = body.items;
  const detail::plan_limits limits{4096, 4096, std::size_t{2} << 20U, true};
  for ([[maybe_unused]] auto turn : state)
    if (detail::plan_chunks(shape, limits).is_inline() != body.items.empty())
      return state.SkipWithError("the plan has the wrong form");
}
BENCHMARK(plan_a_call)->ArgName("items")->Arg(0)->Arg(1)->Arg(16)->Arg(160);

} // namespace
} // namespace rpcrdma::bench
