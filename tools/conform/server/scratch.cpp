// SPDX-License-Identifier: BSD-3-Clause
#include "conform/server/scratch.hpp"

#include "conform/case.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::conform::server_mode {
namespace {

enum nfs3_procedure : std::uint32_t {
  v3_lookup = 3,
  v3_readlink = 5,
  v3_read = 6,
  v3_write = 7,
  v3_create = 8,
  v3_mkdir = 9,
  v3_symlink = 10,
  v3_remove = 12,
  v3_rmdir = 13,
  v3_readdir = 16,
  v3_fsinfo = 19,
};
constexpr std::uint32_t v3_no_entry = 2;
constexpr std::uint32_t v3_jukebox = 10008;
constexpr std::size_t inline_piece = 640;

/// A sattr3 that sets only the mode.
void put_mode(rpc_call& call, std::uint32_t mode) { call.words({1, mode, 0, 0, 0, 0, 0}); }

void skip_attributes(xdr_reader& in) {
  if (in.word() != 0)
    in.raw(84);
}

void require_status_ok(std::uint32_t status, std::string_view procedure) {
  constexpr std::uint32_t last_errno = 30; // Up to NFS3ERR_ROFS, the numbers are those of errno.
  if (status != 0)
    fail(fmt::format("NFS3_OK from {}", procedure),
         fmt::format("the NFSv3 status {}{}", status,
                     status <= last_errno
                         ? " (" + std::generic_category().message(static_cast<int>(status)) + ")"
                         : ""));
}

} // namespace

void require_nfs3_ok(answer& got, std::string_view procedure) {
  got.require_success();
  require_status_ok(got.results.word(), procedure);
}

void require_written(answer& got, std::size_t count) {
  require_nfs3_ok(got, "WRITE");
  if (got.results.word() != 0)
    got.results.raw(24);
  skip_attributes(got.results);
  if (const std::size_t written = got.results.word(); written != count)
    fail(fmt::format("WRITE to count {} bytes", count), std::to_string(written));
}

void require_read(answer& got, byte_view expected, std::optional<std::size_t> index) {
  require_nfs3_ok(got, "READ");
  skip_attributes(got.results);
  if (const std::size_t count = got.results.word(); count != expected.size())
    fail(fmt::format("READ to count {} bytes", expected.size()), std::to_string(count));
  got.results.word();
  got.require_item(expected, index);
  got.require_end();
}

void require_readlink(answer& got, byte_view expected, std::optional<std::size_t> index) {
  require_nfs3_ok(got, "READLINK");
  skip_attributes(got.results);
  got.require_item(expected, index);
  got.require_end();
}

bytes scratch::sample_bytes(std::size_t offset, std::size_t count) {
  static const bytes all = test_pattern(sample_size, 1);
  const byte_view part = byte_view(all).subspan(offset, std::min(count, sample_size - offset));
  return {part.begin(), part.end()};
}

bytes scratch::link_text(std::size_t size) {
  bytes text = test_pattern(size, 2);
  for (std::size_t at = 0; at < size; ++at)
    text[at] =
        static_cast<std::byte>(at % 64 == 31 ? '/' : 'a' + std::to_integer<int>(text[at]) % 26);
  return text;
}

std::string scratch::path() const { return server_->chosen.export_path + '/' + server_->run_name; }

std::string scratch::new_name() { return fmt::format("{:08x}", server_->fresh()); }

rpc_call scratch::name_call(std::uint32_t procedure, byte_view parent, const std::string& name) {
  rpc_call call = server_->nfs_call(3, procedure);
  call.opaque(parent).string(name);
  return call;
}

rpc_call scratch::create_call(const std::string& name) {
  rpc_call call = server_->nfs_call(3, v3_create);
  call.opaque(directory);
  call.placeable(to_bytes(name));
  call.word(0);
  put_mode(call, 0644);
  return call;
}

rpc_call scratch::symlink_call(const std::string& name, byte_view text) {
  rpc_call call = name_call(v3_symlink, directory, name);
  put_mode(call, 0777);
  call.placeable(text);
  return call;
}

rpc_call scratch::write_call(byte_view file, std::size_t offset, byte_view content) {
  rpc_call call = server_->nfs_call(3, v3_write);
  call.opaque(file).hyper(offset).words({static_cast<std::uint32_t>(content.size()), 0});
  call.placeable(content);
  return call;
}

rpc_call scratch::read_call(byte_view file, std::size_t offset, std::size_t count) {
  rpc_call call = server_->nfs_call(3, v3_read);
  call.opaque(file).hyper(offset).word(static_cast<std::uint32_t>(count));
  return call;
}

rpc_call scratch::readlink_call(byte_view file) {
  rpc_call call = server_->nfs_call(3, v3_readlink);
  call.opaque(file);
  return call;
}

rpc_call scratch::readdir_call() {
  rpc_call call = server_->nfs_call(3, v3_readdir);
  call.opaque(directory).hyper(0).hyper(0).word(inline_piece);
  return call;
}

bytes scratch::look_up(requester& via, byte_view parent, const std::string& name) {
  answer got = via.call(name_call(v3_lookup, parent, name));
  const std::uint32_t status = got.results.word();
  if (status == v3_no_entry)
    return {};
  require_status_ok(status, "LOOKUP");
  return got.results.opaque();
}

bytes scratch::look_up(requester& via, const std::string& name) {
  return look_up(via, directory, name);
}

scratch_file scratch::create(requester& via) {
  const std::string name = new_name();
  answer got = via.call(create_call(name));
  require_nfs3_ok(got, "CREATE");
  return {name, look_up(via, name)};
}

void scratch::require_content(requester& via, byte_view file, byte_view expected) {
  xdr_writer found;
  // It asks for more than there should be, to see any round-up that was stored.
  for (bool more = true; more && found.data.size() <= expected.size();) {
    answer got = via.call(read_call(file, found.data.size(), inline_piece));
    require_nfs3_ok(got, "READ");
    skip_attributes(got.results);
    got.results.word();
    const bool at_end = got.results.word() != 0;
    const bytes piece = got.results.opaque();
    found.raw(piece);
    more = !at_end && !piece.empty();
  }
  require_same(expected, found.data, "the file, read back inline");
}

void scratch::require_link(requester& via, const std::string& name, byte_view expected) {
  answer got = via.call(readlink_call(look_up(via, name)));
  require_readlink(got, expected, {});
}

void scratch::make() {
  root_ = server_->chosen.mount();
  requester via(*server_, {.strict = false});
  rpc_call call = server_->nfs_call(3, v3_fsinfo);
  call.opaque(root_);
  answer got = via.call(call);
  require_nfs3_ok(got, "FSINFO");
  skip_attributes(got.results);
  const std::uint32_t largest_read = got.results.word();
  got.results.raw(8);
  largest_transfer = std::min(largest_read, got.results.word());

  call = name_call(v3_mkdir, root_, server_->run_name);
  put_mode(call, 0755);
  may_exist_ = true;
  got = via.call(call);
  const std::uint32_t status = got.results.word();
  may_exist_ = status == 0;
  require_status_ok(status, "MKDIR");
  directory = look_up(via, root_, server_->run_name);

  sample = create(via);
  for (std::size_t offset = 0; offset < sample_size; offset += inline_piece) {
    const bytes piece = sample_bytes(offset, inline_piece);
    got = via.call(write_call(sample.handle, offset, piece));
    require_written(got, piece.size());
  }
  symlink.name = new_name();
  if (via.call(symlink_call(symlink.name, link_text())).results.word() == 0)
    symlink.handle = look_up(via, symlink.name);
}

std::vector<std::string> scratch::list(requester& via) {
  answer got = via.call(readdir_call());
  require_nfs3_ok(got, "READDIR");
  skip_attributes(got.results);
  got.results.hyper();
  std::vector<std::string> names;
  while (got.results.word() != 0) {
    got.results.hyper();
    std::string name = got.results.string();
    got.results.hyper();
    if (name != "." && name != ".." && name.find('/') == std::string::npos)
      names.push_back(std::move(name));
  }
  return names;
}

void scratch::unlink(requester& via, std::uint32_t procedure, byte_view parent,
                     const std::string& name) {
  std::uint32_t status = 0;
  server_->tester.wait([&] {
    status = via.call(name_call(procedure, parent, name)).results.word();
    return status != v3_jukebox;
  });
  require_status_ok(status, "removing " + name);
}

void scratch::remove() {
  if (!may_exist_)
    return;
  requester via(*server_, {.strict = false});
  directory = look_up(via, root_, server_->run_name);
  if (directory.empty())
    return;
  // By listing, since a faulty server may have made other names than those it was sent.
  constexpr int most_listings = 100;
  for (int round = 0; round < most_listings; ++round) {
    const std::vector<std::string> names = list(via);
    if (names.empty())
      break;
    for (const std::string& name : names)
      unlink(via, v3_remove, directory, name);
  }
  unlink(via, v3_rmdir, root_, server_->run_name);
  may_exist_ = false;
}

} // namespace rpcrdma::conform::server_mode
