// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/procedures.hpp"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <limits>

namespace nfs3 {
namespace {

object& resolve_regular(call& c, const nfs_fh3& handle) {
  object& file = c.resolve(handle);
  require(file.is(S_IFREG), file.is(S_IFDIR) ? NFS3ERR_ISDIR : NFS3ERR_INVAL);
  return file;
}

/// Writes from where the transport put the bytes. The count may be short, as that of write() may.
count3 write_parts(int file, rpcrdma::reader& data, std::size_t length, offset3 offset) {
  std::array<iovec, 16> parts{};
  std::size_t used = 0;
  for (; length != 0 && used != parts.size(); ++used) {
    const auto part = data.some(length);
    parts[used] = {const_cast<std::byte*>(part.data()), part.size()};
    length -= part.size();
  }
  return static_cast<count3>(
      checked(::pwritev(file, parts.data(), static_cast<int>(used), static_cast<off_t>(offset))));
}

void store_verifier(const call& c, std::span<char, NFS3_WRITEVERFSIZE> to) {
  rpcrdma::wire::store64(reinterpret_cast<std::byte*>(to.data()), c.server->write_verifier);
}

} // namespace

void serve(call& c, READLINK3args& args) {
  const object& link = c.resolve(args.symlink);
  require(link.is(S_IFLNK), NFS3ERR_INVAL);
  std::array<char, PATH_MAX + 1> text{};
  checked(::readlinkat(link.fd(), "", text.data(), PATH_MAX));
  c.succeed(xdr_READLINK3resok, {link.post_op(), text.data()});
}

void serve(call& c, READ3args& args) {
  object& file = resolve_regular(c, args.file);
  // To run a program, a client has to read it.
  require(c.owns_or_may(file, R_OK) || file.allows(X_OK), NFS3ERR_ACCES);

  const auto size = [&] { return static_cast<size3>(file.status().st_size); };
  const size3 left = size() - std::min(size(), args.offset);
  const size3 asked = std::min<std::uint32_t>(args.count, c.server->max_transfer);
  const size3 wanted = std::min(asked, left);
  rpcrdma::buffer data;
  if (wanted != 0) {
    data = c.request.reply_buffer(wanted);
    const auto opened = c.server->files.for_reading(file);
    const ssize_t got =
        checked(::pread(opened->get(), data.data(), wanted, static_cast<off_t>(args.offset)));
    data = data.slice(0, static_cast<std::size_t>(got));
    file.refresh();
  }

  // Attributes always follow: Linux's client misplaces the data if a reply's head varies in length.
  c.succeed(xdr_post_op_attr, file.post_op());
  c.reply.append_u32(static_cast<count3>(data.size()));
  c.reply.append_u32(args.offset + data.size() >= size() ? TRUE : FALSE);
  append_opaque(c.reply, std::move(data));
}

bool_t xdr_write_head(XDR* stream, WRITE3args* arguments) {
  u_int stable = 0;
  if (!xdr_nfs_fh3(stream, &arguments->file) || !xdr_offset3(stream, &arguments->offset) ||
      !xdr_count3(stream, &arguments->count) || !xdr_u_int(stream, &stable) || stable > FILE_SYNC)
    return FALSE;
  arguments->stable = static_cast<stable_how>(stable);
  return xdr_u_int(stream, &arguments->data.data_len);
}

void serve(call& c, WRITE3args& args) {
  if (args.count != args.data.data_len || args.count > c.arguments.remaining())
    throw garbage();
  object& file = resolve_regular(c, args.file);
  require(c.owns_or_may(file, W_OK), NFS3ERR_ACCES);
  require(args.offset <= offset3{std::numeric_limits<off_t>::max()} - args.count, NFS3ERR_FBIG);

  WRITE3resok results{};
  store_verifier(c, results.verf); // First, so that a loss during the write changes it.
  const auto held = c.lock(file);
  if (args.count != 0)
    results.count =
        write_parts(c.server->files.for_writing(file)->get(), c.arguments, args.count, args.offset);
  results.file_wcc = file.changes();
  c.must_sync = args.stable != UNSTABLE;
  results.committed = c.must_sync ? FILE_SYNC : UNSTABLE;
  c.succeed(xdr_WRITE3resok, results);
}

void serve(call& c, COMMIT3args& args) {
  const object& file = resolve_regular(c, args.file);
  COMMIT3resok results{};
  // With no attributes from before, the client cannot take a concurrent write for this call's.
  results.file_wcc.after = file.post_op();
  store_verifier(c, results.verf);
  c.succeed(xdr_COMMIT3resok, results);
  c.must_sync = true;
}

} // namespace nfs3
