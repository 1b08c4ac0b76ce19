// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/mount_program.hpp"

#include "common/nfs/xdr_message.hpp"

#include <algorithm>

namespace nfs3 {
namespace {

std::filesystem::path tidy(const std::filesystem::path& path) {
  return ("/" / path.relative_path() / "").lexically_normal().parent_path();
}

} // namespace

mount_program::mount_program(export_tree& tree, const std::filesystem::path& path)
    : tree_(tree), spellings_{tidy(absolute(path)), canonical(path)} {}

rpcrdma::message mount_program::answer(std::span<const std::byte> record, peer& from) const {
  namespace wire = rpcrdma::wire;
  wire::call_header asked;
  if (wire::decode(record, asked) != wire::status::ok)
    return {};
  const auto start = [&](wire::accept_status status) {
    return rpcrdma::message(wire::reply_header{
        .xid = asked.xid, .accepted = status, .low = MOUNT_V3, .high = MOUNT_V3});
  };
  if (asked.program != MOUNT_PROGRAM)
    return start(wire::accept_status::program_unavailable);
  if (asked.version != MOUNT_V3)
    return start(wire::accept_status::program_mismatch);
  if (asked.procedure > MOUNTPROC3_EXPORT)
    return start(wire::accept_status::procedure_unavailable);

  rpcrdma::message reply = start(wire::accept_status::success);
  if (asked.procedure == MOUNTPROC3_MNT) {
    rpcrdma::message whole;
    whole.lend(record);
    decoder arguments(rpcrdma::reader(whole, wire::encoded_size(asked)));
    decoded<dirpath> path(xdr_dirpath);
    if (!arguments.decode(path))
      return start(wire::accept_status::garbage_arguments);
    append_mount_result(reply, arguments.whole(*path), from, asked.credential);
  } else if (asked.procedure == MOUNTPROC3_DUMP) {
    encode(reply, xdr_mountlist, mountlist{});
  } else if (asked.procedure == MOUNTPROC3_EXPORT) {
    std::string path = spellings_[0].native().substr(0, MNTPATHLEN);
    exportnode only{path.data(), nullptr, nullptr};
    encode(reply, xdr_exports, &only);
  }
  return reply;
}

void mount_program::append_mount_result(rpcrdma::message& reply, std::string_view path, peer& from,
                                        const rpcrdma::wire::auth& credential) const {
  try {
    const std::optional<identity> claimed = identity::claimed_by(credential);
    require(claimed && from.act_for(*claimed), NFS3ERR_ACCES);
    handle_bytes root = find_directory(path).handle.encode();
    std::array flavors{AUTH_SYS, AUTH_NONE};
    encode(reply, xdr_mountres3,
           {MNT3_OK, {{{sizeof root, root.bytes.data()}, {flavors.size(), flavors.data()}}}});
  } catch (const failure& failed) {
    constexpr std::array shared{NFS3ERR_NOENT, NFS3ERR_ACCES, NFS3ERR_NOTDIR, NFS3ERR_NAMETOOLONG};
    reply.append_u32(std::ranges::count(shared, failed.status) != 0 ? failed.status : NFS3ERR_IO);
  }
}

/// The export, or a directory in it that the caller could reach by LOOKUP.
object mount_program::find_directory(std::string_view path) const {
  require(path.starts_with('/') && path.find('\0') == std::string_view::npos, NFS3ERR_ACCES);
  for (const std::filesystem::path& top : spellings_) {
    const std::filesystem::path inside = tidy(path).lexically_relative(top);
    if (inside.empty() || *inside.begin() == "..")
      continue;
    object directory = tree_.root();
    for (const std::filesystem::path& name : inside) {
      if (name == ".")
        continue;
      std::optional<object> next = tree_.child(directory, name);
      if (!next || !next->is(S_IFDIR))
        throw failure(next ? NFS3ERR_NOTDIR : NFS3ERR_NOENT);
      directory = std::move(*next);
    }
    return directory;
  }
  throw failure(NFS3ERR_ACCES);
}

} // namespace nfs3
