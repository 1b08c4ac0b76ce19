// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/nfs/mount_client.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <deque>
#include <functional>
#include <list>
#include <string_view>

namespace nfs3 {

/// How a server answers MNT.
struct mount_answer {
  std::uint32_t status = 0; ///< A `mountstat3`.
  file_handle root{};
};

/// What a `mount_server` serves, and to whom.
struct mount_policy {
  std::string export_path;
  std::function<bool(const rpcrdma::endpoint& peer)> admits;
  /// `path` is as the client sent it, with any NUL.
  std::function<mount_answer(std::string_view path, const rpcrdma::request& call)> mount;
};

/// MOUNT version 3 (RFC 1813, appendix I) on TCP, for one export. It keeps no list of mounts.
///
/// It has an engine of its own, since its policy may change the identity of the thread that drives
/// that, and a budget of its own, so that its peers cannot take memory from NFS.
class mount_server {
public:
  /// Listens on `port` at the address of each of `hosts`, or throws. Port 0 picks one for each.
  mount_server(mount_policy policy, const std::vector<rpcrdma::endpoint>& hosts,
               std::uint16_t port);

  [[nodiscard]] std::vector<rpcrdma::url> addresses() const;
  /// The policy's functions run on the thread that drives it.
  [[nodiscard]] rpcrdma::engine& engine() noexcept { return engine_; }

private:
  void listen(const std::string& host, std::uint16_t port);
  void make_room_for(const rpcrdma::connection& opened);
  [[nodiscard]] rpcrdma::message answer(const rpcrdma::request& call) const;

  mount_policy policy_;
  rpcrdma::context context_;
  rpcrdma::engine engine_;
  std::deque<rpcrdma::connection> connections_; ///< The oldest first.
  std::list<rpcrdma::server> servers_;
};

} // namespace nfs3
