// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/cp/remote_path.hpp"

#include <algorithm>
#include <deque>

namespace nfs3 {
namespace {

class path_walk {
public:
  explicit path_walk(const copy_job& job) : job_(job) {}

  remote_place resolve(const std::filesystem::path& path) {
    start_at("/" / path);
    while (!names_.empty()) {
      const std::string name = std::move(names_.front());
      names_.pop_front();
      if (!at_.file || at_.file->attributes.type != NF3DIR)
        throw status_error(job_.server.name(), at_.file ? NFS3ERR_NOTDIR : NFS3ERR_NOENT);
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
    rpcrdma::url address = job_.remote;
    address.path = path;
    const mount_point mounted = mount_above(address, job_.mount_port);
    names_.insert(names_.begin(), mounted.below.begin(), mounted.below.end());
    where_ = mounted.path;
    at_.file = remote_file{mounted.root, job_.server.attributes_of(mounted.root)};
  }

  void step(const remote_file& directory, const std::string& name) {
    const std::optional<remote_file> found = job_.server.lookup(directory.handle, name);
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
      throw std::system_error(ELOOP, std::generic_category(), job_.server.name());
    at_.through_link = at_.through_link || names_.empty();
    const std::filesystem::path target = job_.server.link_target(link.handle);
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

  const copy_job& job_;
  remote_place at_;
  std::filesystem::path where_;   ///< The path of `at_`.
  std::deque<std::string> names_; ///< Still to be looked up.
  int links_ = 0;
};

} // namespace

remote_place find_remote(const copy_job& job, const std::filesystem::path& path) {
  return path_walk(job).resolve(path);
}

} // namespace nfs3
