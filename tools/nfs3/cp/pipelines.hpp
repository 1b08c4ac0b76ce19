// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// READs and WRITEs of a file, many in flight.

#include "common/nfs/session.hpp"

namespace nfs3 {

/// Called once a piece has been dealt with, so that its buffer can take the next.
using piece_done = std::function<void()>;
using piece_taker = std::function<void(const rpcrdma::buffer& data, offset3, piece_done)>;

/// Reads from `begin` to `end`, with one piece under way for each buffer. The pieces come in order
/// only if there is one buffer.
void read_range(session& server, const file_handle& file, offset3 begin, offset3 end,
                const std::vector<rpcrdma::buffer>& buffers, const piece_taker& take);

/// One pass of WRITEs to a file.
class write_pass {
public:
  write_pass(session& server, const file_handle& target, stable_how stable)
      : server_(server), target_(target), stable_(stable) {}

  /// Starts to write a piece. `session::wait` then carries it on.
  void write(const rpcrdma::buffer& data, offset3 offset, const piece_done& done);
  /// Whether the server may have lost some of it, as its write verifier has changed.
  [[nodiscard]] bool is_lost() const noexcept { return lost_; }

  /// Runs `send`, which writes every piece, and commits. After a loss it runs `send` again.
  static void until_stable(session& server, const file_handle& target, stable_how stable,
                           const std::function<void(write_pass&)>& send);

private:
  count3 acknowledge(decoder& results, std::size_t sent);
  void compare_verifier(std::uint64_t verifier);

  session& server_;
  const file_handle& target_;
  stable_how stable_;
  std::optional<std::uint64_t> verifier_; ///< Of the writes that await a COMMIT.
  bool lost_ = false;
};

} // namespace nfs3
