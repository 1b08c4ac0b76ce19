// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace rpcrdma::detail {

/// Keeps used objects, with the capacity that their vectors have grown to, so that a steady stream
/// of calls allocates nothing. `T` has a member `T* next_spare`.
///
/// Each thread has a cache. What does not fit goes onto a shared lock-free stack, which a thread
/// with an empty cache takes whole: objects that are made on one thread and dropped on another
/// find their way back.
template <class T> class recycler {
public:
  static T* take() {
    if (cache.first == nullptr && !refill()) [[unlikely]]
      return make();
    ++cache.room;
    return std::exchange(cache.first, cache.first->next_spare);
  }

  static void give(T* spare) noexcept {
    if (cache.room <= 0 && !open_cache()) [[unlikely]] {
      share(spare);
      return;
    }
    --cache.room;
    spare->next_spare = std::exchange(cache.first, spare);
  }

private:
  // Under AddressSanitizer nothing is kept, so that it sees every use after release.
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::ptrdiff_t cache_size = 0;
#else
  static constexpr std::ptrdiff_t cache_size = 256;
#endif
  static constexpr std::ptrdiff_t shared_size = 16 * cache_size;

  struct thread_cache {
    T* first = nullptr;
    std::ptrdiff_t room = 0;
    bool opened = false;
    bool closed = false;
  };

  /// Empties the cache when its thread ends.
  struct thread_exit_hook {
    thread_exit_hook() noexcept = default;
    thread_exit_hook(const thread_exit_hook&) = delete;
    thread_exit_hook& operator=(const thread_exit_hook&) = delete;
    ~thread_exit_hook() {
      while (cache.first != nullptr)
        share(std::exchange(cache.first, cache.first->next_spare));
      cache.room = 0;
      cache.closed = true;
    }
  };

  [[gnu::noinline]] static T* make() { return new T; }

  [[gnu::noinline]] static bool open_cache() noexcept {
    if (cache_size == 0 || std::exchange(cache.opened, true))
      return false;
    thread_local const thread_exit_hook at_thread_exit;
    cache.room = cache_size;
    return true;
  }

  [[gnu::noinline]] static bool refill() noexcept {
    if (cache.closed)
      return false;
    open_cache();
    cache.first = shared.exchange(nullptr, std::memory_order_acquire);
    std::ptrdiff_t count = 0;
    for (const T* each = cache.first; each != nullptr; each = each->next_spare)
      ++count;
    cache.room -= count;
    shared_count.fetch_sub(count, std::memory_order_relaxed);
    return count != 0;
  }

  [[gnu::noinline]] static void share(T* spare) noexcept {
    if (shared_count.load(std::memory_order_relaxed) >= shared_size) {
      delete spare;
      return;
    }
    shared_count.fetch_add(1, std::memory_order_relaxed);
    spare->next_spare = shared.load(std::memory_order_relaxed);
    while (!shared.compare_exchange_weak(spare->next_spare, spare, std::memory_order_release)) {
    }
  }

  // The model spares every use a call to __tls_get_addr.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local thread_cache cache{
      nullptr, 0, false, false};
  static inline constinit std::atomic<T*> shared{nullptr};
  static inline constinit std::atomic<std::ptrdiff_t> shared_count{0};
};

} // namespace rpcrdma::detail
