// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How far the server believes the credentials that come over one connection.
//
// AUTH_SYS proves nothing, so a host that --allow admits is trusted for all its users, as the
// kernel's server trusts it. On the server's own host any user can connect. There the kernel shows
// who did, and only root may speak for others.

#include "common/network.hpp"
#include "nfs3/server/identity.hpp"

#include <rpcrdma/address.hpp>

#include <mutex>
#include <optional>
#include <vector>

namespace nfs3 {

struct export_rules {
  rpcrdma::cli::allow_list allowed;
  bool squash_root = true;
  bool read_only = false;
  bool any_port = false; ///< Like the kernel's `insecure`.
};

class peer {
public:
  /// `rules` outlives this.
  peer(const export_rules& rules, rpcrdma::scheme transport, const rpcrdma::endpoint& address,
       const rpcrdma::endpoint& local)
      : rules_(rules), transport_(transport), address_(address), local_(local) {}

  /// Only root can send from a reserved TCP port, so only a call from one shows that its host
  /// vouches for the user. Throws `failure` for any other, as the kernel's server does. RDMA has no
  /// such ports.
  void require_reserved_port() const;
  /// Makes this thread act for the user of a call that claims to be `claimed`, and returns who that
  /// is. Empty if the call has to be refused. Throws `failure` if it cannot tell just now.
  [[nodiscard]] std::optional<identity> act_for(const identity& claimed);

private:
  enum class trust : std::uint8_t { unknown, any_user, owner_only, none };

  [[nodiscard]] trust investigate();
  [[nodiscard]] identity as_owner(identity claimed) const;

  const export_rules& rules_;
  rpcrdma::scheme transport_;
  rpcrdma::endpoint address_;
  rpcrdma::endpoint local_;

  std::mutex mutex_; ///< Until `trust_` is known. Nothing changes after that.
  trust trust_ = trust::unknown;
  uid_t owner_ = identity::nobody;
  std::vector<gid_t> owners_groups_;
};

} // namespace nfs3
