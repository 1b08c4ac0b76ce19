// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The arguments and results of READ, WRITE and COMMIT in NFSv3. Results start after their status,
// and throw if they are malformed.

#include "common/nfs/session.hpp"

namespace nfs3 {

struct read_result {
  count3 count;
  bool at_end;
};

struct write_result {
  count3 count;
  std::uint32_t committed;
  std::uint64_t verifier;
};

void append_read(rpcrdma::message& out, const file_handle& file, offset3 offset, count3 count);
void append_write(rpcrdma::message& out, const file_handle& file, offset3 offset, stable_how stable,
                  const rpcrdma::buffer& data);

/// Leaves the data at the start of `room`, which is as long as what was asked for.
read_result take_read(const session& server, decoder& results, std::span<std::byte> room);
write_result take_write(const session& server, decoder& results, std::size_t sent,
                        stable_how stable);
/// Commits the whole file, and returns the write verifier.
std::uint64_t commit(session& server, const file_handle& file);

// These are the parts of those results that NFSv4 has too.
read_result take_read_data(const session& server, rpcrdma::reader& results,
                           std::span<std::byte> room);
write_result take_write_counts(const session& server, rpcrdma::reader& results, std::size_t sent,
                               stable_how stable);

} // namespace nfs3
