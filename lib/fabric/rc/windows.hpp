// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection's type 2 memory windows.
//
//              bind             LOCAL_INV is queued
//       free --------> bound -----------------------> invalidating
//        ^ ^             |                                 |
//        | +-------------+ the peer's Send with Invalidate |
//        +-------------------------------------------------+ LOCAL_INV completes
//
// When the connection fails, a window that is not free turns stale: nobody knows whether its last
// request ran. It is only ever destroyed. LOCAL_INV is queued from `bound` alone, so no key is
// invalidated twice: an adapter answers that with MW_BIND_ERR, and rxe with a kernel crash.

#include "fabric/rc/device.hpp"
#include "fabric/rc/send_queue.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

namespace rpcrdma::fabric::rc {

enum class window_state : std::uint8_t { free, bound, invalidating, stale };

class window_set {
public:
  window_set(event_loop& loop, protection_domain& domain, send_queue& sends) noexcept
      : loop_(&loop), domain_(&domain), sends_(&sends) {}
  window_set(const window_set&) = delete;
  window_set& operator=(const window_set&) = delete;
  ~window_set() { destroy_all(); }

  /// Queues a bind, and returns the new key. None, with errno set, if there is no window for it.
  [[nodiscard]] std::optional<std::uint32_t> bind(const ibv_mw_bind_info& range);
  /// The key's holder has done with it. True if it is dead already; otherwise `done` waits.
  [[nodiscard]] bool revoke(std::uint32_t key, completion& done) noexcept;

  /// Queues a bind and its invalidation, before any other use. False as for `bind`.
  [[nodiscard]] bool try_out(const ibv_mw_bind_info& range, completion& done);

  [[nodiscard]] bool has_revoked() const noexcept { return !revoked_.empty(); }
  /// Queues LOCAL_INV for revoked windows, as far as they will be posted at once. It passes over
  /// those that the peer has invalidated in a message which we have yet to hear about.
  void queue_invalidations(auto&& peer_has_invalidated) {
    for (window& each : revoked_) {
      if (!sends_->has_slot())
        return;
      if (!peer_has_invalidated(each.key))
        queue_invalidation(each);
    }
  }

  /// False if the key was not the peer's to invalidate, or our own invalidation is under way. The
  /// connection must then stop at once.
  [[nodiscard]] bool on_remote_invalidation(std::uint32_t key);

  void mark_stale() noexcept;
  void destroy_all() noexcept;
  /// For an error's text: "key 0x00001201 (invalidating)".
  [[nodiscard]] std::string describe(std::uint32_t key) const;

private:
  struct window final : completion, detail::list_link<window> {
    /// LOCAL_INV has completed.
    void on_complete() override;

    window_set* owner = nullptr;
    ibv_mw* handle = nullptr;
    std::uint32_t key = 0;
    window_state state = window_state::free;
    /// Set from `revoke` until the key is dead.
    completion* waiter = nullptr;
  };

  /// A bind changes only the low 8 bits of a key.
  static std::uint32_t index_of(std::uint32_t key) noexcept { return key >> 8U; }

  window* find(std::uint32_t key) noexcept;
  bool add_window();
  void queue_invalidation(window& revoked);
  void finish(window& dead);

  event_loop* loop_;
  protection_domain* domain_;
  send_queue* sends_;
  std::unordered_map<std::uint32_t, window> windows_;
  /// Free, and nobody holds their key. Oldest first, so that a key recurs as late as it can.
  detail::intrusive_list<window> idle_;
  detail::intrusive_list<window> revoked_;
};

} // namespace rpcrdma::fabric::rc
