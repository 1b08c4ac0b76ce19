// SPDX-License-Identifier: BSD-3-Clause

// The checker of captures. An input is a byte that picks the link type and the interval of sweeps,
// and then frames: each is two bytes of length, a byte for how much more was on the wire, a byte of
// time, and its content. In place of an eighth link type, the rest is the blocks of a pcapng file.

#include "support/capture.hpp"
#include "conform/capture/checker.hpp"
#include "conform/capture/interfaces.hpp"
#include "fuzz/fuzzer.hpp"

#include <pcap/dlt.h>

namespace rpcrdma::fuzz {
namespace {

namespace checking = conform::capture_mode;

constexpr std::array link_types{DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2, DLT_RAW,
                                DLT_NULL,   DLT_ERF,       DLT_INFINIBAND};

void check_tallies(const checking::capture_state& shared) {
  for (std::size_t index = 0; index < checking::rule_count; ++index) {
    const checking::tally& count = shared.found[checking::rule{index}];
    if (count.broken == 0)
      continue;
    require(!count.first.expected.empty() && !count.first.actual.empty(), "a failure has no words");
    for (const std::uint64_t frame : count.frames)
      require(frame >= 1 && frame <= shared.totals.frames,
              "a failure names a frame that is not there");
  }
}

/// What becomes of pcapng's blocks does not depend on where the reads end.
void check_levelling(byte_view blocks, std::size_t piece) {
  byte_string whole =
      join(from_words({0x0a0d0d0a, 12, 0x1a2b3c4d}), byte_string(blocks.begin(), blocks.end()));
  byte_string pieces = whole;
  checking::pcapng_interfaces at_once;
  checking::pcapng_interfaces by_pieces;
  at_once.level(whole);
  for (std::size_t at = 0; at < pieces.size(); at += piece)
    by_pieces.level(std::span(pieces).subspan(at, std::min(piece, pieces.size() - at)));
  require(whole == pieces, "the bytes depend on how they arrive");
  while (const std::optional<int> type = at_once.take_link_type())
    require(type == by_pieces.take_link_type(), "the link types depend on how the bytes arrive");
}

} // namespace

void fuzz_capture(input in) {
  const std::uint32_t choice = in.number(1);
  if (choice % 8 == link_types.size())
    return check_levelling(in.rest(), 1 + (choice / 8));
  const int link_type = link_types.at(choice % 8);
  checking::checker check(1 + (choice / 8 * 4));
  std::uint64_t shown = 0;
  check.shared.observer = [&](const std::string&, const checking::seen_message& message) {
    shown += checking::show(message).empty() ? 0U : 1U;
  };
  for (std::chrono::microseconds time{}; !in.empty();) {
    const std::size_t size = in.number(2) % 2048;
    const std::size_t missing = in.number(1);
    time += std::chrono::microseconds(static_cast<int>(in.number(1)) - 20);
    // A copy of its own lets the sanitizer see a read past the frame's end.
    const byte_view held = in.take(size);
    const byte_string frame(held.begin(), held.end());
    check.add(link_type, {frame, frame.size() + (missing * missing)}, time);
  }
  check.finish();

  const checking::capture_state& shared = check.shared;
  require(shared.live_connections == 0, "a connection is left over");
  require(shown == shared.totals.messages, "the count of messages is wrong");
  for (const checking::connection_summary& each : shared.totals.connections)
    require(!each.rows().empty() && each.calls + each.replies + each.callbacks <= each.messages,
            "a message is counted twice");
  check_tallies(shared);
}

seed_list capture_seeds() {
  constexpr std::size_t longest_seed = 4000;
  constexpr std::size_t snapshot_length = 330;
  seed_list seeds{join(byte_string{std::byte{7}},
                       from_words({1, 20, 0x00650000, 99, 20, 6, 32, 0, 0, 0, 0, 0, 32}))};
  for (const char* name : {"linux-6.12-siw.pcap", "linux-6.12-rxe.pcap"}) {
    seeds.push_back({std::byte{0}});
    for (byte_string frame : test::captured_frames(name)) {
      if (seeds.back().size() + snapshot_length > longest_seed)
        seeds.push_back({static_cast<std::byte>(8 * seeds.size())});
      const std::uint32_t missing = frame.size() > snapshot_length ? 255 : 0;
      frame.resize(std::min(frame.size(), snapshot_length));
      const auto size = static_cast<std::uint32_t>(frame.size());
      seeds.back() = join(seeds.back(), from_words({(size << 16U) | (missing << 8U) | 70}), frame);
    }
  }
  return seeds;
}

} // namespace rpcrdma::fuzz
