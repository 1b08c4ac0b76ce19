// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/peer.hpp"

#include "common/console.hpp"
#include "nfs3/server/local_peers.hpp"
#include "nfs3/server/status.hpp"

#include <fmt/format.h>
#include <netinet/in.h>

#include <algorithm>

namespace nfs3 {
namespace {

identity without_root(identity user) {
  if (user.uid == 0)
    user.uid = identity::nobody;
  if (user.gid == 0)
    user.gid = identity::nobody;
  std::ranges::replace(user.groups(), gid_t{0}, identity::nobody);
  return user;
}

} // namespace

void peer::require_reserved_port() const {
  if (transport_ != rpcrdma::scheme::tcp || rules_.any_port || address_.port() < IPPORT_RESERVED)
    return;
  rpcrdma::cli::say_refused(address_, "its port is not below 1024, and there is no --insecure");
  throw failure(NFS3ERR_PERM);
}

std::optional<identity> peer::act_for(const identity& claimed) {
  {
    const std::scoped_lock held(mutex_);
    if (trust_ == trust::unknown)
      trust_ = investigate();
  }
  if (trust_ == trust::none)
    return std::nullopt;
  if (!identity::of_server().is_root())
    return identity::of_server();

  identity user = trust_ == trust::owner_only ? as_owner(claimed) : claimed;
  if (rules_.squash_root)
    user = without_root(user);
  if (act_as(user))
    return user;
  rpcrdma::cli::say_refused(
      address_, fmt::format("the server may not act as user {} and its groups", user.uid));
  return std::nullopt;
}

peer::trust peer::investigate() {
  const auto refuse = [&](std::string_view why) {
    rpcrdma::cli::say_refused(address_, why);
    return trust::none;
  };
  if (!is_on_this_host(address_))
    return trust::any_user;
  const server_capabilities to_read_proc;
  std::optional<uid_t> owner = owner_of_socket(address_, local_);
  if (!owner && transport_ == rpcrdma::scheme::rdma)
    owner = owner_of_cm_id(address_, local_);
  if (!owner) // Otherwise a user could send a call, hang up, and pass for another host.
    return refuse("it is on this host, but no open connection shows its user");

  const uid_t server = identity::of_server().uid;
  if (*owner == 0 || *owner == server)
    return trust::any_user;
  if (server != 0)
    return refuse(fmt::format("it is user {}, and a server that is not root would act for it as "
                              "user {}",
                              *owner, server));
  owner_ = *owner;
  owners_groups_ = groups_held_by(owner_);
  return trust::owner_only;
}

identity peer::as_owner(identity claimed) const {
  const auto is_held = [&](gid_t group) { return std::ranges::count(owners_groups_, group) != 0; };
  identity user{.uid = owner_, .gid = claimed.gid};
  if (!is_held(user.gid))
    user.gid = owners_groups_.empty() ? identity::nobody : owners_groups_.front();
  for (const gid_t group : claimed.groups())
    if (is_held(group))
      user.more_gids.at(user.more_count++) = group;
  return user;
}

} // namespace nfs3
