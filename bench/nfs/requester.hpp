// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A real NFS server as a contender.

#include "load/contender.hpp"
#include "nfs/target.hpp"

namespace rpcrdma::bench {

/// Its requesters check payloads themselves. `owner` and `target` outlive them.
requester_factory nfs_requesters(context& owner, nfs_target& target, bool spins);

} // namespace rpcrdma::bench
