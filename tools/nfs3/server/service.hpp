// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs3/server/procedures.hpp"
#include "nfs3/server/reply_cache.hpp"
#include "nfs3/server/workers.hpp"

namespace nfs3 {

/// The NFS program. The engines' threads only check a call's header. A worker then takes on the
/// caller's identity, runs the procedure, waits for the disk and replies.
class service {
public:
  service(export_tree& tree, const export_rules& rules, std::uint32_t max_transfer);

  /// Each connection comes here before its first call. These two run on the engines' threads.
  void welcome(const rpcrdma::connection& made, rpcrdma::scheme transport) const;
  void handle(rpcrdma::request incoming);

private:
  void run_call(rpcrdma::request incoming);
  nfsstat3 sync_files(const call& c);
  void finish(call& c, nfsstat3 status, const std::optional<reply_cache::key>& cached_as);

  /// The kernel tells one `fsync` of a lost write, and the next must see the new verifier.
  file_locks syncing_;
  server_state state_;
  reply_cache replies_;
  workers workers_;
};

} // namespace nfs3
