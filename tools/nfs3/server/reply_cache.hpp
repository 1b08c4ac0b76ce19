// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/request.hpp>

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace nfs3 {

/// The latest replies to calls that must not run twice. A client that lost its connection sends
/// such a call again, from another port, and gets the first answer. Any thread may call it.
class reply_cache {
public:
  struct key {
    std::uint32_t xid;
    std::size_t digest; ///< Of the procedure, the user and the arguments.
    std::string host;
    auto operator<=>(const key&) const = default;
  };

  /// For a new call, returns the key with which the caller must `complete` it. A repeated one it
  /// takes, and answers now or when the first has been answered.
  std::optional<key> admit(rpcrdma::request& incoming, std::uint32_t user);
  /// Without `keep`, the call did nothing and may run again.
  void complete(const key& which, const rpcrdma::message& answer, bool keep);

private:
  using clock = std::chrono::steady_clock;
  static constexpr std::size_t capacity = 4096;
  static constexpr std::chrono::minutes lifetime{5};

  struct entry {
    /// Bytes of our own: a message could keep some of the transport's pool. Empty while it runs.
    std::vector<std::byte> answer;
    std::vector<rpcrdma::request> repeats;
  };
  using table = std::map<key, entry>;

  std::mutex mutex_;
  table entries_;
  std::deque<std::pair<clock::time_point, table::iterator>> answered_;
};

} // namespace nfs3
