// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs3/server/export_tree.hpp"
#include "nfs3/server/peer.hpp"

#include <mount3.h>
#include <rpcrdma/message.hpp>

#include <array>
#include <filesystem>
#include <span>

namespace nfs3 {

/// The procedures of MOUNT version 3 (RFC 1813, appendix I), from bytes to bytes.
class mount_program {
public:
  mount_program(export_tree& tree, const std::filesystem::path& path);

  /// The reply to an RPC call, or an empty message for anything else. It changes the thread's
  /// identity.
  [[nodiscard]] rpcrdma::message answer(std::span<const std::byte> record, peer& from) const;

private:
  void append_mount_result(rpcrdma::message& reply, std::string_view path, peer& from,
                           const rpcrdma::wire::auth& credential) const;
  [[nodiscard]] object find_directory(std::string_view path) const;

  export_tree& tree_;
  /// The export's absolute path: as it was given, and with its symlinks resolved.
  std::array<std::filesystem::path, 2> spellings_;
};

} // namespace nfs3
