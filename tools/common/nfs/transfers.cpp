// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/transfers.hpp"

#include <cstring>

namespace nfs3 {
namespace {

constexpr std::size_t fattr3_size = 84;
constexpr std::size_t wcc_attr_size = 24;

void skip_optional(rpcrdma::reader& results, std::size_t size) {
  if (results.u32() != 0)
    results.skip(size);
}

void skip_wcc_data(rpcrdma::reader& results) {
  skip_optional(results, wcc_attr_size);
  skip_optional(results, fattr3_size);
}

} // namespace

void append_read(rpcrdma::message& out, const file_handle& file, offset3 offset, count3 count) {
  encode(out, xdr_READ3args, {as_fh(file), offset, count});
}

void append_write(rpcrdma::message& out, const file_handle& file, offset3 offset, stable_how stable,
                  const rpcrdma::buffer& data) {
  encode(out, xdr_nfs_fh3, as_fh(file));
  out.append_u64(offset);
  out.append_u32(static_cast<count3>(data.size()));
  out.append_u32(stable);
  append_opaque(out, data);
}

read_result take_read_data(const session& server, rpcrdma::reader& results,
                           std::span<std::byte> room) {
  const bool at_end = results.u32() != 0;
  const count3 count = results.u32();
  server.expect(results.ok() && count <= room.size() && count <= results.remaining());
  for (std::size_t done = 0; done < count;) {
    const auto part = results.some(count - done);
    if (part.data() != room.data() + done) // It came inline.
      std::memmove(room.data() + done, part.data(), part.size());
    done += part.size();
  }
  return {count, at_end};
}

read_result take_read(const session& server, decoder& results, std::span<std::byte> room) {
  skip_optional(results, fattr3_size);
  const count3 count = results.u32();
  const read_result got = take_read_data(server, results, room);
  server.expect(got.count == count);
  return got;
}

write_result take_write_counts(const session& server, rpcrdma::reader& results, std::size_t sent,
                               stable_how stable) {
  const write_result got{results.u32(), results.u32(), results.u64()};
  server.expect(results.ok() && got.count != 0 && got.count <= sent &&
                got.committed >= static_cast<std::uint32_t>(stable));
  return got;
}

write_result take_write(const session& server, decoder& results, std::size_t sent,
                        stable_how stable) {
  skip_wcc_data(results);
  return take_write_counts(server, results, sent, stable);
}

std::uint64_t commit(session& server, const file_handle& file) {
  std::uint64_t verifier = 0;
  server.call(NFSPROC3_COMMIT, xdr_COMMIT3args, {as_fh(file), 0, 0}, [&](decoder& results) {
    skip_wcc_data(results);
    verifier = results.u64();
    server.expect(results.ok());
  });
  return verifier;
}

} // namespace nfs3
