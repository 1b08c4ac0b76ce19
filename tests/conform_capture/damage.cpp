// SPDX-License-Identifier: BSD-3-Clause

// What goes wrong with a capture is never held against the peers in it.

#include "conversation.hpp"
#include "support/catch.hpp"

#include <cstdlib>
#include <random>

namespace rpcrdma::test {
namespace {

using frame_list = std::vector<recorded_frame>;

/// Many rounds of the usual conversation, with a full window. It offers the same keys in every
/// round, and its grant rises and falls, so that little is left to hide a wrong guess.
conversation long_conversation() {
  conversation all;
  all.steps.clear();
  for (std::uint32_t round = 0; round < 4; ++round) {
    for (step each : conversation().steps) {
      each.message.xid += round << 12U;
      if (!each.message.payload.empty())
        wire::store32(each.message.payload.data(), each.message.xid);
      if (each.kind == step::type::reply)
        each.message.credits = each.name == "Long reply" ? 2 : 1;
      all.steps.push_back(each);
    }
  }
  return all;
}

class vandal {
public:
  vandal(std::uint32_t seed, recording clean) : result(std::move(clean)), random_(seed) {
    for (const auto harm :
         {&vandal::trim, &vandal::repeat, &vandal::drop, &vandal::drop_burst, &vandal::reorder,
          &vandal::add_noise, &vandal::shorten, &vandal::upset_clock})
      if (below(3) == 0 && result.frames.size() > 2)
        (this->*harm)(result.frames);
  }

  recording result;

private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  frame_list::iterator somewhere(frame_list& frames) {
    return frames.begin() + static_cast<std::ptrdiff_t>(below(frames.size()));
  }

  void trim(frame_list& frames) {
    if (below(2) == 0)
      frames.erase(frames.begin(), somewhere(frames));
    if (below(2) == 0)
      frames.erase(somewhere(frames), frames.end());
  }

  void drop(frame_list& frames) {
    const std::size_t odds = 2 + below(40);
    std::erase_if(frames, [&](const recorded_frame&) { return below(odds) == 0; });
  }

  void drop_burst(frame_list& frames) {
    const auto from = somewhere(frames);
    frames.erase(from,
                 from + std::min(frames.end() - from, static_cast<std::ptrdiff_t>(below(30))));
  }

  /// As a second interface, or a retransmission, would.
  void repeat(frame_list& frames) {
    for (std::size_t at = 0; at < frames.size(); at += 1 + below(12)) {
      const std::size_t to = std::min(frames.size() - 1, at + below(3));
      recorded_frame copy = frames[at];
      copy.time = frames[to].time;
      frames.insert(frames.begin() + static_cast<std::ptrdiff_t>(to + 1), copy);
    }
  }

  /// A packet keeps its time, as when a host's queues are merged, or is stamped just after the one
  /// that has overtaken it, as behind a mirror port.
  void reorder(frame_list& frames) {
    const bool keeps_time = below(2) == 0;
    for (std::size_t at = 0; at + 9 < frames.size(); at += 10 + below(10)) {
      const auto from = frames.begin() + static_cast<std::ptrdiff_t>(at);
      const auto to = from + static_cast<std::ptrdiff_t>(1 + below(keeps_time ? 8 : 1));
      if (!keeps_time)
        from->time = to->time + std::chrono::microseconds(1);
      std::rotate(from, from + 1, to + 1);
    }
  }

  /// Frames that start as ours do, but are between other hosts and carry anything.
  void add_noise(frame_list& frames) {
    for (int count = 0; count < 20; ++count) {
      const auto place = somewhere(frames);
      recorded_frame noise = *place;
      for (std::size_t at = 18; at < noise.data.size(); ++at)
        if (at >= 22 && at != 23)
          noise.data[at] = static_cast<std::byte>(random_());
      frames.insert(place, noise);
    }
  }

  void shorten(frame_list& frames) {
    const std::size_t snapshot_length = 40 + below(below(2) == 0 ? 120 : 400);
    for (recorded_frame& each : frames)
      each.data.resize(std::min(each.data.size(), snapshot_length));
  }

  /// The clock is set back or forward, or it ticks so slowly that many packets have one time.
  void upset_clock(frame_list& frames) {
    const std::chrono::microseconds amount(std::int64_t{10} << below(20));
    const std::size_t kind = below(3);
    for (auto each = kind == 0 ? frames.begin() : somewhere(frames); each != frames.end(); ++each)
      if (kind == 0)
        each->time -= each->time % amount;
      else
        each->time += kind == 1 ? amount : -amount;
  }

  std::mt19937 random_;
};

/// Only the frames from one host. In these captures that shows in byte `at`.
recording from_one_host(recording both, std::size_t at, std::uint8_t host) {
  std::erase_if(both.frames,
                [=](const recorded_frame& each) { return each.data.at(at) != std::byte{host}; });
  return both;
}

} // namespace

TEST_CASE("no damage to a capture makes a case fail", "[damage]") {
  const char* wanted = std::getenv("RPCRDMA_SEEDS");
  const auto seeds = static_cast<std::uint32_t>(wanted != nullptr ? std::stoul(wanted) : 60);
  const conversation talk = long_conversation();
  std::vector<recording> captures{
      record(talk, encapsulation::roce2), record(talk, encapsulation::infiniband_erf),
      record(talk, encapsulation::iwarp), record(talk, encapsulation::iwarp_cooked2, 536),
      recording::load(linux_on_rxe),      recording::load(linux_on_siw)};
  if (extra_capture() != nullptr)
    captures.push_back(recording::load(extra_capture()));
  for (std::size_t index = 0; index < captures.size(); ++index) {
    const checked clean(captures[index]);
    if (index < 6)
      REQUIRE(clean.failed == (index < 4 ? id_set() : linux_departures()));
    std::uint64_t messages = 0;
    for (std::uint32_t seed = 0; seed < seeds; ++seed) {
      // A short interval puts sweeps everywhere, as in a long capture.
      const checked damaged(vandal(seed, captures[index]).result, seed % 2 == 0 ? 2048 : 16);
      CAPTURE(index, seed, damaged.failures);
      CHECK(std::ranges::includes(clean.failed, damaged.failed));
      messages += damaged.totals.messages;
    }
    // A checker that gave up at the first damage would fail nothing either.
    CHECK(messages > seeds * clean.totals.messages / 2);
  }
}

TEST_CASE("a Write that is lost while the clock is set back is no fault") {
  recording traffic = record({}, encapsulation::roce2);
  constexpr std::size_t opcode_byte = 14 + 20 + 8;
  constexpr std::byte write_first{6};
  traffic.frames.erase(traffic.frames.begin(), traffic.frames.begin() + 3); // The handshake.
  auto rest = traffic.frames.erase(std::ranges::find_if(
      traffic.frames, [](const auto& each) { return each.data.at(opcode_byte) == write_first; }));
  for (; rest != traffic.frames.end(); ++rest)
    rest->time -= std::chrono::seconds(1);
  const checked result(traffic);
  CHECK(result.failures == "");
  CHECK(result.doubted.contains("8166.write-chunk.short-result"));
}

TEST_CASE("one direction alone is counted, and says that it cannot be compared") {
  constexpr std::size_t last_source_byte = 14 + 15;
  for (const encapsulation via : {encapsulation::roce2, encapsulation::iwarp}) {
    for (const int host : {1, 2}) {
      CAPTURE(via, host);
      const checked half(from_one_host(record(long_conversation(), via), last_source_byte,
                                       static_cast<std::uint8_t>(host)));
      CHECK(half.failures == "");
      CHECK(half.totals.messages == 40);
      const capture::connection_summary& seen = half.totals.connections.back();
      CHECK((host == 1 ? seen.calls : seen.replies) == 36);
      CHECK_THAT(seen.unjudged.at(1), Catch::Contains(host == 1 ? "nothing from the server"
                                                                : "nothing from the client"));
    }
  }
}

TEST_CASE("a packet that is seen twice, or out of order, is judged once and in order") {
  for (const char* path : {linux_on_rxe, linux_on_siw}) {
    const recording clean = recording::load(path);
    recording twice{clean.link_type};
    for (const recorded_frame& each : clean.frames)
      twice.frames.insert(twice.frames.end(), 2, each);
    for (std::size_t at = 21; at + 1 < 160; at += 2)
      std::swap(twice.frames[at], twice.frames[at + 1]);
    const checked result(twice);
    const checked reference(clean);
    CHECK(result.totals.messages == reference.totals.messages);
    CHECK(result.totals.connections.size() == reference.totals.connections.size());
    CHECK(result.passed == reference.passed);
    CHECK(result.doubted == id_set());
  }
}

TEST_CASE("a Send that is repeated after an RNR NAK is one call") {
  recording traffic = record({}, encapsulation::roce2);
  constexpr std::size_t syndrome_byte = 14 + 20 + 8 + 12;
  recorded_frame not_ready = traffic.frames[4]; // The first call's ACK.
  not_ready.data.at(syndrome_byte) = std::byte{0x2c};
  traffic.frames.insert(traffic.frames.begin() + 4, {not_ready, traffic.frames[3]});
  const checked result(traffic);
  CHECK(result.failures == "");
  CHECK(result.totals.messages == 20);
  CHECK(result.totals.connections.at(0).rnr_naks == 1);
}

TEST_CASE("an RDMA connection of another protocol is left out") {
  conversation other;
  other.client_says = other.server_says = {};
  for (step& each : other.steps)
    each.raw = {0x0a000000, 0, 0, 0, 0, 0, 0, 0, 0};
  recording traffic = record(other, encapsulation::roce2);
  traffic.frames[0].data.at(14 + 20 + 8 + 12 + 8 + 24 + 14) = std::byte{0x11}; // The port.
  const checked result(traffic);
  CHECK(result.failures == "");
  CHECK(result.totals.connections.empty());
  CHECK_THAT(result.totals.notes.at(0), Catch::Contains("1 RDMA connection"));
}

} // namespace rpcrdma::test
