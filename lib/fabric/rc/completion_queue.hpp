// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One completion queue, shared by connections of one engine on one device.
//
// A work request's wr_id is its connection's tag in the upper half, and a number of the
// connection's choosing in the lower. A tag is not given out again soon, so an entry that outlives
// its connection finds no one.

#include "fabric/rc/adapter.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace rpcrdma::fabric::rc {

class completion_sink {
public:
  virtual void on_completion(const ibv_wc& entry) = 0;
  /// The queue has failed, and no more entries may come.
  virtual void on_queue_failure(const error& cause) = 0;

protected:
  ~completion_sink() = default;
};

class completion_queue final : private detail::poller {
public:
  /// Throws `exception`.
  completion_queue(event_loop& loop, adapter& hardware, std::uint32_t capacity);

  [[nodiscard]] completion_source& source() const noexcept { return *source_; }
  [[nodiscard]] std::uint32_t capacity() const noexcept { return capacity_; }

  [[nodiscard]] bool has_room(std::uint32_t entries) const noexcept;
  /// Sets `entries` aside, enough for a flush of both of the sink's queues. Returns its tag.
  [[nodiscard]] std::uint64_t join(completion_sink& sink, std::uint32_t entries);
  void leave(std::uint64_t tag) noexcept;

  /// Its members will hear of it, and it takes no new ones. Only the first cause counts.
  void fail(error cause);
  [[nodiscard]] bool has_failed() const noexcept { return failed_; }

  /// Takes in all that the device has, and calls no one.
  void read_ahead();
  /// Whether an entry that has been taken in, but not handed out, is the tag's and matches.
  [[nodiscard]] bool holds(std::uint64_t tag, auto&& matches) const {
    return std::ranges::any_of(
        std::span(entries_).subspan(next_, end_ - next_),
        [&](const ibv_wc& entry) { return tag_of(entry) == tag && matches(entry); });
  }
  /// Hands one sink its entries now. Those of the others wait for their turn.
  void catch_up(std::uint64_t tag);

private:
  static constexpr std::size_t batch = 32;
  static constexpr unsigned tag_shift = 32;
  static constexpr std::size_t max_members = 4096;

  struct member {
    completion_sink* sink = nullptr;
    std::uint64_t tag = 0;
    std::uint32_t entries = 0;
  };

  static std::uint64_t tag_of(const ibv_wc& entry) noexcept {
    return entry.wr_id >> tag_shift << tag_shift;
  }
  static std::size_t index_of(std::uint64_t tag) noexcept {
    return (tag >> tag_shift) % max_members;
  }

  std::size_t poll() override;
  bool arm() override;
  std::size_t read_batch();
  void fail_poll(int result);

  detail::pin_charge charge_;
  std::unique_ptr<completion_source> source_;
  std::uint32_t capacity_;
  std::uint32_t reserved_ = 0;
  std::size_t member_count_ = 0;
  std::vector<member> members_;
  /// Entries from `next_` to `end_` have left the device, and wait to be handed out.
  std::vector<ibv_wc> entries_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
  bool failed_ = false;
  bool has_told_ = false; ///< The members have heard of the failure.
  error cause_;
  std::string device_name_;
};

} // namespace rpcrdma::fabric::rc
