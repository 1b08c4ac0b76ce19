// SPDX-License-Identifier: BSD-3-Clause

// A cookie has to stay valid as entries come and go, and across a restart, so the cookie verifier
// is always zero. On most file systems the offset in the directory does that. Where an offset only
// counts entries, a client that removes files as it lists them would miss some. There the cookie is
// a hash of the name.

#include "nfs3/server/procedures.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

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

std::optional<object> find_entry(const call& c, const object& directory, const char* name,
                                 rights used) {
  try {
    return c.tree().child(directory, name, used);
  } catch (const failure&) {
    return std::nullopt; // The entry goes without details, and the client's LOOKUP will say why.
  }
}

void append_details(call& c, const std::optional<object>& file) {
  handle_bytes handle = file ? file->handle.encode() : handle_bytes();
  const post_op_attr attributes = file ? file->post_op() : post_op_attr{};
  encode(c.reply, xdr_post_op_attr, attributes);
  encode(c.reply, xdr_post_op_fh3, {attributes.attributes_follow, {handle.view()}});
}

bool list_by_offset(int directory, cookie3 after, const entry_visitor& visit) {
  require(::lseek(directory, static_cast<off_t>(after), SEEK_SET) >= 0, NFS3ERR_BAD_COOKIE);
  return list_directory(directory, visit);
}

bool list_by_hash(int directory, cookie3 after, const entry_visitor& visit) {
  require(static_cast<off_t>(after) >= 0, NFS3ERR_BAD_COOKIE);
  std::vector<std::tuple<cookie3, std::string, fileid3>> later;
  list_directory(directory, [&](const char* name, fileid3 inode, cookie3 /*offset*/) {
    if (const cookie3 cookie = (stable_hash(name) & (~cookie3{0} >> 2U)) + 1; cookie > after)
      later.emplace_back(cookie, name, inode);
    return true;
  });
  std::ranges::sort(later);
  return std::ranges::all_of(later, [&](auto& entry) {
    auto& [cookie, name, inode] = entry;
    return visit(name.data(), inode, cookie);
  });
}

// Entries are encoded one by one: rpcgen's routine for a list would recurse as deep as it is long.
void serve_listing(call& c, const listing_request& asked) {
  const object& directory = c.resolve(asked.directory);
  require(directory.is(S_IFDIR), NFS3ERR_NOTDIR);
  require(asked.total_limit >= empty_listing_size, NFS3ERR_TOOSMALL);
  const rpcrdma::posix::descriptor opened = directory.open(O_RDONLY, rights::of_caller);
  const bool shows_details = asked.with_details && directory.allows(X_OK);
  const auto list = c.tree().volume().has_stable_offsets() ? list_by_offset : list_by_hash;

  c.succeed(xdr_post_op_attr, directory.post_op());
  c.reply.append_u64(0);
  const std::size_t limit = std::min<std::size_t>(asked.total_limit, c.server->max_transfer);
  std::size_t total = empty_listing_size;
  std::size_t names = 0;
  const bool at_end =
      list(opened.get(), asked.cookie, [&](char* name, fileid3 inode, cookie3 cookie) {
        const std::size_t size = nameless_entry_size + rpcrdma::wire::padded(std::strlen(name));
        total += size + (asked.with_details ? details_size : 0);
        if (total > limit || (names != 0 && names + size > asked.names_limit))
          return false;
        names += size;

        const bool leads_out = std::string_view(name) == ".." && c.tree().is_root(directory);
        std::optional<object> file;
        if (shows_details || leads_out || !c.tree().volume().lists_file_numbers())
          file = find_entry(c, directory, name, rights::of_server);
        c.reply.append_u32(TRUE);
        c.reply.append_u64(file ? file->handle.file_number() : inode);
        encode(c.reply, xdr_filename3, name);
        c.reply.append_u64(cookie);
        if (!shows_details)
          file.reset();
        if (asked.with_details)
          append_details(c, file);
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
