// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Puts one direction's packets in order, by TCP's sequence numbers or InfiniBand's PSNs.

#include "conform/capture/event.hpp"

#include <map>

namespace rpcrdma::conform::capture_mode {

/// Delivers each packet once and in order, and says where some are missing. A packet that comes
/// early is held until the ones before it come, or until the second `sweep` after it.
class sequencer {
public:
  sequencer(const sequencer&) = delete;
  sequencer& operator=(const sequencer&) = delete;

  [[nodiscard]] bool has_started() const noexcept { return started_; }
  /// How far a number lies ahead of the next that is due. It is negative for a repeat.
  [[nodiscard]] std::int64_t distance_to(std::uint32_t number) const noexcept;
  void start_at(std::uint32_t number) noexcept;

  /// A packet that takes up `count` numbers.
  void offer(std::uint32_t number, std::uint32_t count, extent content, const frame_stamp& at);
  /// Notes that all before `number` has been sent, as an acknowledgement shows.
  void expect(std::uint32_t number, const frame_stamp& at);
  /// Gives up on what was already missing at the last sweep.
  void sweep();
  /// Gives up on all that is missing.
  void flush();

protected:
  /// Numbers have `bits` bits, and wrap.
  explicit sequencer(unsigned bits) noexcept : modulus_(std::int64_t{1} << bits) {}
  ~sequencer() = default;

  /// The first `repeated` of the packet's numbers have been delivered or given up before.
  virtual void deliver(extent content, std::size_t repeated, const frame_stamp& at) = 0;
  virtual void lose(std::size_t count, const frame_stamp& at) = 0;

private:
  struct early_packet {
    std::uint32_t count;
    bytes held;
    std::size_t size;
    frame_stamp at;
  };

  void note_sent_up_to(std::int64_t position, const frame_stamp& at);
  void pass_on(std::int64_t position, std::uint32_t count, extent content, frame_stamp at);
  void pass_on_held();
  void give_up_before(std::int64_t limit);

  std::int64_t modulus_;
  bool started_ = false;
  // Positions are numbers that do not wrap.
  std::int64_t next_ = 0;
  std::int64_t known_ = 0; ///< All before this has been sent.
  std::int64_t known_at_sweep_ = 0;
  frame_stamp last_evidence_; ///< When `known_` last rose.
  nanoseconds time_at_sweep_{};
  nanoseconds missing_since_{}; ///< Has a meaning while `next_ < known_`.
  std::map<std::int64_t, early_packet> early_;
};

} // namespace rpcrdma::conform::capture_mode
