// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// An NFS server in memory, with what the suite uses of versions 3, 4.0 and 4.1. It exports
// "/export". A file's handle is its path.

#include "conform/xdr.hpp"
#include "fault.hpp"

#include <functional>
#include <map>

namespace rpcrdma::test {

struct xdr_item {
  std::size_t offset = 0;
  std::size_t length = 0;
};

struct mock_reply : conform::xdr_writer {
  std::vector<xdr_item> results; ///< The DDP-eligible ones.
  bool garbage = false;
};

class mock_nfs {
public:
  /// `chunks` are the arguments that came in Read chunks. One that is not eligible is garbage.
  mock_reply serve(const conform::bytes& call, std::vector<xdr_item> chunks, fault flaw);
  [[nodiscard]] std::size_t file_count() const noexcept { return files_.size() - 1; }

  std::function<void(bool backchannel)> on_session;
  std::function<void()> on_conflict; ///< A delegated file is written to.

private:
  struct node {
    bool is_directory = false;
    conform::bytes content{};
  };
  class request;

  std::map<std::string, node> files_{{"/export", {true}}};
  std::string delegated_;
};

} // namespace rpcrdma::test
