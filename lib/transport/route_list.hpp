// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

namespace rpcrdma::detail {

/// The addresses of a client's server, which it tries in turn. One round tries each of them once,
/// starting with the one that worked last.
class route_list {
public:
  struct route {
    endpoint peer;
    std::optional<endpoint> source;
  };

  /// With no sources, the system chooses one.
  explicit route_list(std::vector<endpoint> sources = {}) noexcept : sources_(std::move(sources)) {}

  /// Starts a round with those of `peers` that have a source of their IP version. If none has, it
  /// changes nothing and returns false.
  bool replace(const std::vector<endpoint>& peers) {
    std::vector<route> usable;
    std::size_t first = 0;
    for (const endpoint& peer : peers) {
      const auto source = std::ranges::find(sources_, peer.size(), &endpoint::size);
      if (!sources_.empty() && source == sources_.end())
        continue;
      if (!routes_.empty() && peer.to_string() == current().peer.to_string())
        first = usable.size();
      usable.push_back({peer, sources_.empty() ? std::nullopt : std::optional(*source)});
    }
    if (usable.empty())
      return false;
    routes_ = std::move(usable);
    current_ = first;
    failures_ = 0;
    return true;
  }

  [[nodiscard]] const route& current() const noexcept { return routes_[current_]; }
  void note_success() noexcept { failures_ = 0; }
  /// Moves on after a failure. False if that ends the round.
  [[nodiscard]] bool advance() noexcept {
    current_ = (current_ + 1) % routes_.size();
    return ++failures_ % routes_.size() != 0;
  }

private:
  std::vector<endpoint> sources_;
  std::vector<route> routes_;
  std::size_t current_ = 0;
  std::size_t failures_ = 0;
};

} // namespace rpcrdma::detail
