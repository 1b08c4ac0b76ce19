// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/remote_path.hpp"

#include <algorithm>
#include <deque>
#include <system_error>

namespace nfs3 {
namespace {

class path_walk {
public:
  path_walk(session& server, rpcrdma::url host, std::optional<std::uint16_t> mount_port)
      : server_(server), host_(std::move(host)), mount_port_(mount_port) {}

  remote_place resolve(const std::filesystem::path& path) {
    start_at("/" / path);
    while (!names_.empty()) {
      const std::string name = std::move(names_.front());
      names_.pop_front();
      if (!at_.file || at_.file->attributes.type != NF3DIR)
        throw status_error(server_.name(), at_.file ? NFS3ERR_NOTDIR : NFS3ERR_NOENT);
      if (!name.empty() && name != ".") // The empty name stands for a trailing slash.
        step(remote_file(*at_.file), name);
    }
    return at_;
  }

private:
  static constexpr int max_links = 40; // As Linux has.

  /// Mounts as much of this path as the server accepts, and puts the rest before the other names.
  void start_at(const std::filesystem::path& absolute) {
    // What ".." means depends on the links before it, so the mount ends there.
    const auto dots = std::ranges::find(absolute, std::filesystem::path(".."));
    std::filesystem::path head;
    for (auto part = absolute.begin(); part != dots; ++part)
      head /= *part;
    names_.insert(names_.begin(), dots, absolute.end());
    if (!head.has_filename() || head.filename() == ".")
      names_.emplace_front();

    // The kernel's mountd also mounts a file, but we need its directory.
    for (mount(head); at_.file && at_.file->attributes.type != NF3DIR && where_.has_filename();) {
      names_.push_front(where_.filename());
      mount(where_.parent_path());
    }
  }

  void mount(const std::filesystem::path& path) {
    rpcrdma::url address = host_;
    address.path = path;
    const mount_point mounted = mount_above(address, mount_port_);
    names_.insert(names_.begin(), mounted.below.begin(), mounted.below.end());
    where_ = mounted.path;
    at_.file = remote_file{mounted.root, server_.attributes_of(mounted.root)};
  }

  void step(const remote_file& directory, const std::string& name) {
    const std::optional<remote_file> found = server_.lookup(directory.handle, name);
    if (found && found->attributes.type == NF3LNK) {
      follow(*found);
    } else if (found && name == ".." && found->attributes.fileid == directory.attributes.fileid &&
               found->attributes.fsid == directory.attributes.fsid) {
      leave_export();
    } else {
      at_.file = found;
      at_.directory = directory.handle;
      at_.name = name;
      where_ = name == ".." ? where_.parent_path() : where_ / name;
    }
  }

  void follow(const remote_file& link) {
    if (++links_ > max_links)
      throw std::system_error(ELOOP, std::generic_category(), server_.name());
    at_.through_link = at_.through_link || names_.empty();
    const std::filesystem::path target = server_.link_target(link.handle);
    if (target.is_absolute())
      start_at(target);
    else
      names_.insert(names_.begin(), target.begin(), target.end());
  }

  /// At the root of an export, LOOKUP of ".." gives that root again.
  void leave_export() {
    std::filesystem::path rest = where_.parent_path();
    for (const std::string& name : std::exchange(names_, {}))
      rest /= name;
    start_at(rest);
  }

  session& server_;
  rpcrdma::url host_;
  std::optional<std::uint16_t> mount_port_;
  remote_place at_;
  std::filesystem::path where_;   ///< The path of `at_`.
  std::deque<std::string> names_; ///< Still to be looked up.
  int links_ = 0;
};

} // namespace

remote_place find_remote(session& server, const rpcrdma::url& host,
                         std::optional<std::uint16_t> mount_port,
                         const std::filesystem::path& path) {
  return path_walk(server, host, mount_port).resolve(path);
}

} // namespace nfs3
