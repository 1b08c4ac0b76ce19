// SPDX-License-Identifier: BSD-3-Clause

// A cookie is the file system's own offset in the directory. Those stay valid as entries come and
// go, and across a restart, so the cookie verifier is always zero.

#include "server/procedures.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

namespace nfs3 {
namespace {

// Sizes in XDR.
constexpr std::size_t attributes_size = 4 + 84;
constexpr std::size_t empty_listing_size = attributes_size + NFS3_COOKIEVERFSIZE + 4 + 4;
constexpr std::size_t nameless_entry_size = 4 + 8 + 4 + 8;
constexpr std::size_t details_size = attributes_size + 4 + 4 + sizeof(handle_bytes);

struct listing_request {
  const nfs_fh3& directory;
  cookie3 cookie;
  std::size_t names_limit; ///< For the entries without their details.
  std::size_t total_limit;
  bool with_details;
};

/// Where the details cannot be had, the entry goes without: the client's LOOKUP will say why.
void append_details(call& c, const object& directory, const char* name) {
  post_op_attr attributes{};
  handle_bytes handle;
  try {
    const auto file =
        c.caller.may(directory, X_OK) ? c.tree().child(directory, name) : std::nullopt;
    if (file) {
      handle = c.tree().handle_of(*file);
      attributes = file->post_op();
    }
  } catch (const failure&) { // NOLINT(bugprone-empty-catch)
  }
  encode(c.reply, xdr_post_op_attr, attributes);
  encode(c.reply, xdr_post_op_fh3, {attributes.attributes_follow, {handle.view()}});
}

// Entries are encoded one by one: rpcgen's routine for a list would recurse as deep as it is long.
void serve_listing(call& c, const listing_request& asked) {
  const object& directory = c.resolve(asked.directory);
  require(directory.is(S_IFDIR), NFS3ERR_NOTDIR);
  require(c.caller.may(directory, R_OK), NFS3ERR_ACCES);
  require(asked.total_limit >= empty_listing_size, NFS3ERR_TOOSMALL);
  const unique_fd opened = directory.open(O_RDONLY);
  require(::lseek(opened.get(), static_cast<off_t>(asked.cookie), SEEK_SET) >= 0,
          NFS3ERR_BAD_COOKIE);

  c.succeed(xdr_post_op_attr, directory.post_op());
  c.reply.append_u64(0);
  const std::size_t limit = std::min<std::size_t>(asked.total_limit, c.server->max_transfer);
  std::size_t total = empty_listing_size;
  std::size_t names = 0;
  const bool at_end = list_directory(opened.get(), [&](char* name, fileid3 inode, cookie3 cookie) {
    const std::size_t size = nameless_entry_size + rpcrdma::wire::padded(std::strlen(name));
    total += size + (asked.with_details ? details_size : 0);
    if (total > limit || (names != 0 && names + size > asked.names_limit))
      return false;
    names += size;

    const bool leads_out = std::string_view(name) == ".." && c.tree().is_root(directory);
    c.reply.append_u32(TRUE);
    c.reply.append_u64(leads_out ? directory.status().st_ino : inode);
    encode(c.reply, xdr_filename3, name);
    c.reply.append_u64(cookie);
    if (asked.with_details)
      append_details(c, directory, name);
    return true;
  });
  require(at_end || names != 0, NFS3ERR_TOOSMALL);
  c.reply.append_u32(FALSE);
  c.reply.append_u32(at_end ? TRUE : FALSE);
}

} // namespace

void serve(call& c, READDIR3args& args) {
  serve_listing(c, {args.dir, args.cookie, args.count, args.count, false});
}

void serve(call& c, READDIRPLUS3args& args) {
  serve_listing(c, {args.dir, args.cookie, args.dircount, args.maxcount, true});
}

} // namespace nfs3
