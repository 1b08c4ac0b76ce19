// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What this host's kernel knows about a peer that runs on this host too.

#include <rpcrdma/address.hpp>

#include <sys/types.h>

#include <optional>
#include <vector>

namespace nfs3 {

/// The user who holds the TCP socket that is connected from `peer` to `local`. Empty if this host
/// has no such socket, or if its owner has closed it.
[[nodiscard]] std::optional<uid_t> owner_of_socket(const rpcrdma::endpoint& peer,
                                                   const rpcrdma::endpoint& local);

/// The same for a connection of the RDMA connection manager. The kernel's own are root's.
[[nodiscard]] std::optional<uid_t> owner_of_cm_id(const rpcrdma::endpoint& peer,
                                                  const rpcrdma::endpoint& local);

/// It is a loopback address, or that of one of this host's interfaces.
[[nodiscard]] bool is_on_this_host(const rpcrdma::endpoint& address);

/// The groups that the user's running processes are in, with a primary group first. The user
/// database would miss the groups of containers and services, and can wait for the network.
[[nodiscard]] std::vector<gid_t> groups_held_by(uid_t user);

} // namespace nfs3
