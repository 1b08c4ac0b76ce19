// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The simulated adapter's domains, regions and windows, and its checks on each access.

#include "simulator/network.hpp"

#include <infiniband/verbs.h>

#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace rpcrdma::sim {

class key_table {
public:
  /// A queue pair, as the table knows it.
  struct user {
    ibv_pd* domain = nullptr;
  };

  /// The bytes of an access, or why it is refused.
  struct verdict {
    std::byte* bytes = nullptr;
    std::string_view refusal;
  };

  /// What a driver reads from a BIND_MW request when it is posted.
  struct binding {
    std::uint32_t old_key = 0;
    std::uint32_t new_key = 0;
    std::uint32_t region_key = 0;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    unsigned rights = 0;
  };

  key_table(std::vector<std::string>& violations, const options& device) noexcept
      : violations_(&violations), device_(&device) {}

  ibv_pd& add_domain() { return domains_.emplace_back(); }
  void remove_domain(ibv_pd& handle);
  ibv_mr& add_region(ibv_pd& owner, std::span<std::byte> bytes, unsigned rights);
  void remove_region(ibv_mr& handle);
  ibv_mw& add_window(ibv_pd& owner);
  void remove_window(ibv_mw& handle);
  void add_user(const user& queue_pair);
  void remove_user(const user& queue_pair);

  [[nodiscard]] verdict local_access(const user& queue_pair, const ibv_sge& piece, unsigned rights);
  [[nodiscard]] verdict remote_access(const user& target, std::uint32_t key, std::uint64_t address,
                                      std::uint64_t length, unsigned right);

  // These return why they fail, or nothing.
  [[nodiscard]] std::string_view bind(const user& queue_pair, const binding& request);
  [[nodiscard]] std::string_view invalidate(const user& queue_pair, std::uint32_t key,
                                            bool by_peer);

  void note_bind_posted(std::uint32_t key);
  /// By now the poster could know of every invalidation that there has been.
  void note_invalidation_posted(std::uint32_t key);

  [[nodiscard]] std::size_t pinned_bytes() const noexcept { return pinned_bytes_; }
  [[nodiscard]] bool is_exposed(std::span<const std::byte> bytes) const noexcept;
  [[nodiscard]] census count() const noexcept;

private:
  struct domain : ibv_pd {
    std::size_t objects = 0;
    std::size_t queue_pairs = 0;
    std::size_t remote_regions = 0;
  };

  struct region : ibv_mr {
    unsigned rights = 0;
    std::size_t windows = 0;
  };

  struct window : ibv_mw {
    binding range;
    const user* bound_to = nullptr;
    /// From the posting of a bind, until an invalidation is posted or the peer's arrives.
    bool owes_invalidation = false;
  };

  /// What a key opens to a peer.
  struct opening {
    ibv_pd* domain = nullptr;
    std::byte* bytes = nullptr;
    std::uint64_t length = 0;
    unsigned rights = 0;
  };

  [[nodiscard]] opening opened_by(const user& target, std::uint32_t key);
  static domain& domain_of(ibv_pd* handle) noexcept { return *static_cast<domain*>(handle); }
  std::uint32_t new_key() noexcept;
  region* find_region(std::uint32_t key) noexcept;
  window* find_window(std::uint32_t key) noexcept;
  void unbind(window& bound) noexcept;
  void check_sharing(const domain& owner);

  std::vector<std::string>* violations_;
  const options* device_;
  std::vector<std::uint32_t> freed_keys_; ///< Of regions, if the device reuses them.
  /// What ended keys still open, if the device leaves them alive.
  std::unordered_map<std::uint32_t, opening> undead_;
  std::list<domain> domains_;
  /// Both by the upper 24 bits of the key.
  std::unordered_map<std::uint32_t, region> regions_;
  std::unordered_map<std::uint32_t, window> windows_;
  std::uint32_t last_index_ = 0;
  std::size_t pinned_bytes_ = 0;
};

} // namespace rpcrdma::sim
