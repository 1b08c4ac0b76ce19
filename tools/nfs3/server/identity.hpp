// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Who a call acts for. The thread that runs a call takes on the caller's identity, so the kernel
// judges modes, ACLs and quotas, and the server holds no copy of those rules. An engine's thread
// must never do so: the kernel would refuse its RDMA descriptors from then on.

#include <rpcrdma/wire.hpp>

#include <sys/types.h>

#include <array>
#include <optional>
#include <span>

namespace nfs3 {

struct identity {
  static constexpr uid_t nobody = 65534;

  uid_t uid = nobody;
  gid_t gid = nobody;
  std::array<gid_t, 16> more_gids{};
  unsigned more_count = 0;

  /// Who an AUTH_SYS or AUTH_NONE credential claims to be. Empty for a malformed one, or another.
  static std::optional<identity> claimed_by(const rpcrdma::wire::auth& credential);
  /// The server's own user.
  static const identity& of_server();

  [[nodiscard]] bool is_root() const noexcept { return uid == 0; }
  [[nodiscard]] std::span<gid_t> groups() noexcept { return {more_gids.data(), more_count}; }
  bool operator==(const identity&) const = default;
};

/// From now on this thread, and no other, uses files as `user`. It returns false if the kernel does
/// not allow that, and the thread must then touch no file. A server that is not root stays itself.
[[nodiscard]] bool act_as(const identity& user) noexcept;

/// While this exists, a thread that acts for a user has the capabilities of the server again.
class server_capabilities {
public:
  server_capabilities() noexcept;
  server_capabilities(const server_capabilities&) = delete;
  server_capabilities& operator=(const server_capabilities&) = delete;
  ~server_capabilities();
};

} // namespace nfs3
