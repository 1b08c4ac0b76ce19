// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A context's memory: the buffer pool, and the budget for what devices pin.
//
// Every pool block is its own mapping and its own memory region. So the pool cannot fragment, an
// idle block of one size can be given back to make room for another, and a window over a block
// has no neighbour to leak. Taking and returning an idle block is lock-free; the mutex is for
// mapping, trimming and waking.

#include "engine/intrusive_list.hpp"

#include <rpcrdma/buffer.hpp>
#include <rpcrdma/callback.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace rpcrdma::detail {

class memory;

inline constexpr std::size_t page_size = 4096;
constexpr std::size_t whole_pages(std::size_t bytes) noexcept {
  return (bytes + page_size - 1) & ~(page_size - 1);
}

/// Payloads leave an eighth of the budget, so that receives and Send buffers never wait for them.
/// Those leave half, so that idle connections cannot shut payloads out.
enum class purpose : std::uint8_t { payload, control };

/// A share of the budget for registered memory. Destroying it gives the share back.
class pin_charge {
public:
  pin_charge() noexcept = default;
  pin_charge(pin_charge&& other) noexcept;
  pin_charge& operator=(pin_charge&& other) noexcept;
  ~pin_charge();
  explicit operator bool() const noexcept { return owner_ != nullptr; }

private:
  friend class memory;
  memory* owner_ = nullptr;
  std::size_t bytes_ = 0;
  purpose purpose_ = purpose::payload;
};

/// A fabric's record that it has registered some memory. Destroying it deregisters.
struct memory_registration {
  memory_registration() = default;
  memory_registration(const memory_registration&) = delete;
  memory_registration& operator=(const memory_registration&) = delete;
  virtual ~memory_registration() = default;

  pin_charge charge;
};

/// What a counted `buffer` points into: a pool block, control memory, or the application's region.
struct region : list_link<region> {
  static constexpr std::size_t max_domains = 16;
  enum class origin : std::uint8_t { pool, control, application };

  std::span<std::byte> bytes;
  /// Its registration in each shared protection domain, by `memory::claim_domain_slot`. A fabric
  /// fills a slot with compare-and-swap; the region then owns it.
  std::array<std::atomic<memory_registration*>, max_domains> registrations{};

  std::atomic<std::uint32_t> holds{0}; ///< Of `registration_hold`.
  std::atomic<std::uint32_t> references{0};
  origin from = origin::pool;
  std::uint8_t size_class = 0;
  std::atomic<std::uint32_t> next_idle{0};
  std::shared_ptr<memory> home; ///< Set while it is in use.
  callback<> on_release;
};

/// Keeps a region's registrations in place. Without one they may be dropped to make room, so that
/// buffers that the application merely keeps do not use up the locked memory.
class registration_hold {
public:
  registration_hold() noexcept = default;
  /// `counted` is not lent memory.
  explicit registration_hold(buffer counted) noexcept;
  registration_hold(registration_hold&&) noexcept = default;
  registration_hold& operator=(registration_hold&& other) noexcept {
    std::swap(held_, other.held_);
    return *this;
  }
  ~registration_hold() {
    if (held_.data() != nullptr)
      release();
  }

private:
  void release() noexcept;
  buffer held_;
};

/// Is told, on any thread and under the pool's mutex, that memory has come free.
class memory_watcher : public list_link<memory_watcher> {
public:
  virtual void on_memory_freed() noexcept = 0;

protected:
  ~memory_watcher() = default;
};

/// Any thread may call it.
class memory : public std::enable_shared_from_this<memory> {
public:
  /// With 0, the default budget, and registrations follow RLIMIT_MEMLOCK.
  explicit memory(std::size_t budget);
  memory(const memory&) = delete;
  memory& operator=(const memory&) = delete;
  ~memory();

  /// A pool block, or an empty buffer if the budget is spent.
  [[nodiscard]] buffer allocate(std::size_t size) noexcept;
  /// A mapping of its own for receives or Send buffers, or an empty buffer.
  [[nodiscard]] buffer allocate_control(std::size_t size) noexcept;
  /// The same for a payload that the spent pool cannot supply. The application may keep it, as a
  /// reply, so half of the room that payloads leave is never lent.
  [[nodiscard]] buffer borrow(std::size_t size) noexcept;
  [[nodiscard]] buffer adopt(std::span<std::byte> bytes, callback<> on_release);
  /// The last reference has gone.
  static void release(region& unused) noexcept;
  /// How much of the budget `allocate(size)` takes.
  [[nodiscard]] static std::size_t block_size(std::size_t size) noexcept;

  /// Counts the pages under `bytes` as registered, giving up idle blocks if it must. False if they
  /// do not fit now. Whoever holds the charge keeps this object alive.
  [[nodiscard]] pin_charge charge(std::span<const std::byte> bytes, purpose why) noexcept;
  /// Unmaps, and so deregisters, idle blocks of at least this many bytes. False if none was idle.
  bool trim(std::size_t bytes) noexcept;
  /// Frees about this much registered memory: by `trim`, or else from regions with no hold.
  bool unpin(std::size_t bytes) noexcept;

  /// The most that payloads can ever hold: mapped, or mapped and registered.
  [[nodiscard]] std::size_t payload_limit(bool registered) const noexcept;
  /// How much more control memory fits now: mapped, or mapped and registered.
  [[nodiscard]] std::size_t control_room(bool registered) const noexcept;
  /// Whether a refused demand may be met later: the budget is spent, or it was the kernel that
  /// refused and transfers under way will give memory back.
  [[nodiscard]] bool is_worth_waiting(std::size_t demand, bool registered) const noexcept;
  /// Counts the connections that hold memory for a transfer.
  void count_holder(int change) noexcept { holders_ += change; }
  [[nodiscard]] bool has_holders() const noexcept { return holders_ != 0; }
  /// Whether a call on any engine waits for memory.
  [[nodiscard]] bool has_waiters() const noexcept { return watched_; }
  /// For error texts: which limit applies, and how to raise it.
  [[nodiscard]] std::string describe_limit(bool registered) const;

  [[nodiscard]] std::size_t mapped_bytes() const noexcept { return mapped_.used(); }
  [[nodiscard]] std::size_t pinned_bytes() const noexcept { return pinned_.used(); }
  [[nodiscard]] std::size_t bytes_in_use() const noexcept {
    return in_use_.load(std::memory_order_relaxed);
  }

  /// An index into `region::registrations`. Releasing it destroys every registration filed there.
  [[nodiscard]] std::optional<std::size_t> claim_domain_slot();
  void release_domain_slot(std::size_t slot) noexcept;

  /// A watcher hears of every release from now on. It tries again after subscribing.
  void watch(memory_watcher& watcher);
  void unwatch(memory_watcher& watcher) noexcept;

private:
  friend class pin_charge;
  friend class registration_hold;

  /// A limit that payloads and control memory share.
  class allowance {
  public:
    explicit allowance(std::size_t limit) noexcept : limit_(limit) {}
    [[nodiscard]] bool take(std::size_t bytes, purpose why) noexcept;
    void give(std::size_t bytes, purpose why) noexcept;
    [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
    [[nodiscard]] std::size_t used() const noexcept { return used_.load(); }
    [[nodiscard]] std::size_t payload_limit() const noexcept;
    [[nodiscard]] std::size_t control_room() const noexcept;

  private:
    std::size_t limit_;
    std::atomic<std::size_t> used_{0};
    std::atomic<std::size_t> control_{0};
  };

  /// A lock-free stack of blocks. The head is an index and a count of changes, against ABA.
  using block_stack = std::atomic<std::uint64_t>;
  static constexpr std::size_t size_classes = 96;

  void push(block_stack& stack, region& block) noexcept;
  region* pop(block_stack& stack) noexcept;
  region* map_block(std::size_t size_class) noexcept;
  bool take(allowance& from, std::size_t bytes, purpose why) noexcept;
  buffer hand_out(region& source, std::size_t size) noexcept;
  void announce_freed() noexcept;

  allowance mapped_;
  allowance pinned_;
  bool follows_memlock_;
  std::atomic<std::size_t> in_use_{0};
  std::atomic<int> holders_{0};

  std::size_t block_capacity_;
  region* blocks_; ///< Never moves or shrinks, so a stale index is safe to read.
  std::array<block_stack, size_classes> idle_{};
  block_stack unmapped_{0};

  std::mutex regions_mutex_;
  std::size_t block_count_ = 0;
  intrusive_list<region> regions_;
  std::array<bool, region::max_domains> slot_claimed_{};

  std::mutex watchers_mutex_;
  intrusive_list<memory_watcher> watchers_;
  std::atomic<bool> watched_{false};
};

} // namespace rpcrdma::detail
