// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "server/procedures.hpp"
#include "server/reply_cache.hpp"

#include <array>
#include <memory>
#include <mutex>

namespace boost::asio {
class thread_pool;
}

namespace nfs3 {

/// The NFS program. A procedure runs on the thread of its connection's engine. If it then has to
/// wait for the disk, another thread does that and replies, while the engine goes on.
class service {
public:
  service(export_tree& tree, std::uint32_t max_transfer);
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  ~service();

  /// Any thread.
  void handle(rpcrdma::request incoming);

private:
  nfsstat3 sync_files(const call& c);
  void finish(call& c, nfsstat3 status, const std::optional<reply_cache::key>& cached_as);

  /// By inode. The kernel tells one `fsync` of a lost write, and the next must see the new
  /// verifier.
  std::array<std::mutex, 64> syncing_;
  server_state state_;
  reply_cache replies_;
  std::unique_ptr<boost::asio::thread_pool> disk_waiters_;
};

} // namespace nfs3
