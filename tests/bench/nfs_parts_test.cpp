// SPDX-License-Identifier: BSD-3-Clause
// The parts of `rpcrdma-bench nfs` that need no server.

#include "nfs/content.hpp"
#include "nfs/slot_table.hpp"
#include "program/results.hpp"
#include "support/catch.hpp"

namespace rpcrdma::bench {
namespace {

contender_result server_at(const char* address, const std::vector<double>& values) {
  contender_result made{.name = address, .transport = url(address).scheme};
  for (const double each : values)
    made.rounds.push_back(
        {.calls_per_second = each, .p50_us = each, .client_cpu_us_per_call = 3000 / each});
  return made;
}

TEST_CASE("a verdict names a winner only beyond the spread") {
  workload_result one{
      {.depth = 8}, {server_at("rdma://a", {140, 150, 160}), server_at("tcp://a", {90, 100, 139})}};
  CHECK(verdict_on(one).text == "rdma:// is 50% faster than tcp:// (150 calls/s against 100 "
                                "calls/s), at 20 us against 30 us of client CPU a call.");
  one.load.size = 1'000'000;
  CHECK_THAT(verdict_on(one).text, Catch::Contains("(150 MB/s against 100 MB/s)"));
  CHECK(verdict_on(one).winner == one.contenders.data());
  CHECK_FALSE(verdict_on(one).tcp_wins);

  one.load.depth = 1;
  CHECK_THAT(verdict_on(one).text,
             Catch::StartsWith("tcp:// is 50% faster than rdma:// (p50 100 us against 150 us)"));
  CHECK(verdict_on(one).tcp_wins);

  one.contenders.push_back(server_at("rdma://b", {130, 300, 300}));
  CHECK_THAT(verdict_on(one).text,
             Catch::Contains("spread hides any difference between tcp:// and rdma://b"));
  CHECK(verdict_on(one).winner == nullptr);
  CHECK_FALSE(verdict_on(one).tcp_wins);

  one.contenders.resize(1);
  CHECK(verdict_on(one).text.empty());
}

TEST_CASE("a file's content depends on the offset, wherever a transfer starts") {
  std::vector<std::byte> whole(std::size_t{3} << 20U);
  write_content(whole, 5);
  CHECK_FALSE(find_wrong_byte(std::span(whole).subspan(999'990), 999'995));
  for (unsigned power = 0; power < 40; ++power)
    CHECK(find_wrong_byte(std::span(whole).first(64), 5 + (std::uint64_t{1} << power)));
  CHECK(find_wrong_byte(whole, 5, std::byte{1}) == 0);
  whole[2'500'000] ^= std::byte{0x80};
  CHECK(find_wrong_byte(whole, 5) == 2'500'000);
}

TEST_CASE("session slots follow the server's advice") {
  slot_table slots(3);
  for (const std::uint32_t slot : {0U, 1U, 2U}) {
    CHECK(slots.take() == slot);
    CHECK(slots.next_sequence(slot) == 1);
  }
  CHECK_FALSE(slots.take());

  slots.release(1, {.highest = 2, .target = 0});
  CHECK_FALSE(slots.take());
  CHECK(slots.highest() == 2);
  slots.release(2, {.highest = 1, .target = 0});
  CHECK(slots.highest() == 0);

  slots.release(0, {.highest = 0xffffffff, .target = 0xffffffff});
  CHECK(slots.usable() == 3);
  CHECK(slots.next_sequence(1) == 2);
  CHECK(slots.next_sequence(2) == 1); // The server had dropped it.
  slots.take_back(1);
  CHECK(slots.next_sequence(1) == 2);
}

} // namespace
} // namespace rpcrdma::bench
