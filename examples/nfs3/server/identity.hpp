// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Who a call acts for. An engine's thread must never change its credentials, so the server applies
// the kernel's rules for owners and modes itself.

#include "server/object.hpp"

#include <rpcrdma/wire.hpp>

#include <array>
#include <optional>

namespace nfs3 {

struct identity {
  static constexpr uid_t nobody = 65534;

  uid_t uid = nobody;
  gid_t gid = nobody;
  std::array<gid_t, NGRPS> more_gids{};
  unsigned more_count = 0;
  /// The server is not root, and so acts as itself for every caller.
  bool is_server = false;

  /// What an AUTH_SYS or AUTH_NONE credential may do here. Empty for a malformed one, or another.
  static std::optional<identity> of(const rpcrdma::wire::auth& credential);

  [[nodiscard]] bool is_root() const noexcept { return uid == 0; }
  [[nodiscard]] bool owns(const object& file) const noexcept {
    return is_root() || uid == file.status().st_uid;
  }
  [[nodiscard]] bool in_group(gid_t wanted) const noexcept;
  /// `wanted` is R_OK, W_OK and X_OK, or-ed.
  [[nodiscard]] bool may(const object& file, unsigned wanted) const noexcept;
};

} // namespace nfs3
