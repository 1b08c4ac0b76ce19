// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/nfs/mount_server.hpp"
#include "nfs3/server/export_tree.hpp"
#include "nfs3/server/peer.hpp"

#include <array>
#include <filesystem>
#include <thread>

namespace nfs3 {

/// Serves MOUNT for the export and the directories in it, on a thread of its own, which takes on
/// the identity of each caller.
class mount_service {
public:
  /// Listens on `port` at each of `hosts`, or throws. `path` is the export as the user gave it.
  mount_service(export_tree& tree, const export_rules& rules, const std::filesystem::path& path,
                const std::vector<rpcrdma::endpoint>& hosts, std::uint16_t port);
  mount_service(const mount_service&) = delete;
  mount_service& operator=(const mount_service&) = delete;
  ~mount_service() { server_.engine().stop(); }

  [[nodiscard]] std::vector<rpcrdma::url> addresses() const { return server_.addresses(); }

private:
  void run() noexcept;
  [[nodiscard]] bool admits(const rpcrdma::endpoint& address) const;
  [[nodiscard]] mount_answer mount(std::string_view path, const rpcrdma::request& call) const;
  [[nodiscard]] object find_directory(std::string_view path) const;

  export_tree& tree_;
  const export_rules& rules_;
  /// The export's absolute path: as it was given, and with its symlinks resolved.
  std::array<std::filesystem::path, 2> spellings_;
  mount_server server_;
  std::jthread thread_;
};

} // namespace nfs3
