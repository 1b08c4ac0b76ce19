// SPDX-License-Identifier: BSD-3-Clause
// nfs3_server beside the kernel's server. Each gets the same random tree and the same random calls.
// They have to allow and refuse the same calls, and to leave the same trees. The lab case
// nfs3-permissions runs this, with RPCRDMA_KERNEL_EXPORT=rdma://HOST/PATH for an export on this
// host.

#include "harness.hpp"

#include <fmt/format.h>

#include <map>

namespace nfs3::test {
namespace {

constexpr std::array<unsigned, 4> users{0, 1001, 1002, 1003};
constexpr std::array<unsigned, 4> groups{0, 2001, 2002, 2003};
const std::array<std::string, 5> names{"a", "b", "c", "d", "e"};

/// Each server has its own, and the two draw the same numbers for as long as the servers agree.
class dice {
public:
  explicit dice(unsigned seed) : source_(seed) {}
  unsigned below(std::size_t limit) { return static_cast<unsigned>(source_() % limit); }
  bool one_in(unsigned cases) { return below(cases) == 0; }
  template <class Choices> const auto& one_of(const Choices& all) { return all[below(all.size())]; }
  /// Permissions are granted more often than not, so that about half of the calls succeed.
  mode_t mode() {
    const mode_t permissions = below(01000);
    const mode_t more = below(01000);
    return permissions | more | (one_in(2) ? below(8) << 9U : 0);
  }

private:
  std::mt19937 source_;
};

std::string acl_of(const std::string& path, const char* kind) {
  std::array<unsigned char, 256> bytes{};
  const ssize_t length = std::max<ssize_t>(0, ::lgetxattr(path.c_str(), kind, bytes.data(), 256));
  std::string text;
  for (const unsigned byte : std::span(bytes).first(static_cast<std::size_t>(length)))
    text += fmt::format("{:02x}", byte);
  return text;
}

/// By path: the mode, owner, size and ACLs.
using tree = std::map<std::string, std::string>;

/// The files that a call's description names, and the directories above them.
std::string concerned(const tree& files, const std::string& call) {
  std::string text;
  for (const auto& [path, description] : files)
    if (call.find(" " + path) != std::string::npos)
      text += fmt::format("\n{} {}", path, description);
  return text;
}

/// One server's tree, and the calls on it.
class player {
public:
  player(nfs_client& client, const std::string& export_path, unsigned seed)
      : client_(&client), top_(export_path + "/" + std::to_string(seed)), dice_(seed) {
    fs::create_directory(top_);
    std::vector<std::string> made{""};
    plant("", 2, made);
    client.act_as(0, 0);
    for (const std::string& each : made)
      remember(each, client.find(std::to_string(seed) + each));
    for (const std::string& each : made)
      protect(top_ + each);
    describe_tree();
  }

  /// Makes a call, and says what it was and whether it was allowed.
  std::string play() {
    const unsigned uid = dice_.one_of(users);
    const unsigned gid = dice_.one_of(groups);
    const unsigned extra_gid = dice_.one_of(groups);
    client_->act_as(uid, gid, extra_gid);
    story_ = fmt::format("as {}:{},{}", uid, gid, extra_gid);
    const bool is_allowed = (dice_.one_in(2) ? call_on_file() : call_on_name()) == NFS3_OK;
    allowed += is_allowed ? 1 : 0;
    return story_ + (is_allowed ? ": allowed" : ": refused");
  }

  tree describe_tree() {
    std::vector<std::string> paths{""};
    for (const fs::directory_entry& each : fs::recursive_directory_iterator(top_))
      paths.push_back(each.path().native().substr(top_.size()));
    std::ranges::sort(paths);
    tree found;
    directories_.clear();
    files_.clear();
    for (const std::string& each : paths) {
      const struct stat status = status_of(top_ + each);
      found[each] = fmt::format("{:o} {}:{} {} {} {}", status.st_mode, status.st_uid, status.st_gid,
                                S_ISREG(status.st_mode) ? status.st_size : 0,
                                acl_of(top_ + each, "system.posix_acl_access"),
                                acl_of(top_ + each, "system.posix_acl_default"));
      (S_ISDIR(status.st_mode) ? directories_ : files_).push_back(each);
    }
    return found;
  }

  unsigned allowed = 0;

private:
  void plant(const std::string& folder, unsigned depth, std::vector<std::string>& made) {
    for (const std::string& name : names) {
      const std::string inside = made.emplace_back(fmt::format("{}/{}", folder, name));
      if (dice_.one_in(3)) {
        made.pop_back();
      } else if (depth != 0 && dice_.one_in(2)) {
        fs::create_directory(top_ + inside);
        plant(inside, depth - 1, made);
      } else {
        write_file(top_ + inside, "content");
      }
    }
  }

  void protect(const std::string& path) {
    const uid_t owner = dice_.one_of(users);
    REQUIRE(::chown(path.c_str(), owner, dice_.one_of(groups)) == 0);
    REQUIRE(::chmod(path.c_str(), dice_.mode()) == 0);
    for (const char* kind : {"system.posix_acl_access", "system.posix_acl_default"}) {
      const mode_t mode = dice_.mode();
      const uid_t user = dice_.one_of(users);
      if (dice_.one_in(3))
        set_acl(path, (mode >> 6U) & 7U, user, dice_.below(8), (mode >> 3U) & 7U, mode & 7U, kind);
      if (!fs::is_directory(path))
        break;
    }
  }

  void remember(const std::string& inside, file_handle handle) {
    handles_[status_of(top_ + inside).st_ino] = std::move(handle);
  }
  const file_handle& handle_of(const std::string& inside) {
    return handles_.at(status_of(top_ + inside).st_ino);
  }
  std::string any_file() {
    return dice_.one_of(files_.empty() || dice_.one_in(4) ? directories_ : files_);
  }

  sattr3 any_attributes() {
    sattr3 wanted{};
    wanted.mode = {dice_.one_in(2), {dice_.mode()}};
    wanted.uid = {dice_.one_in(5), {dice_.one_of(users)}};
    wanted.gid = {dice_.one_in(4), {dice_.one_of(groups)}};
    for (time_how* how : {&wanted.atime.set_it, &wanted.mtime.set_it})
      *how = dice_.one_in(3) ? static_cast<time_how>(dice_.below(3)) : DONT_CHANGE;
    const auto shown = [](bool_t is_set, unsigned value, const char* format) {
      return is_set ? fmt::format(fmt::runtime(format), value) : "";
    };
    story_ += shown(wanted.mode.set_it, wanted.mode.set_mode3_u.mode, " mode {:o}") +
              shown(wanted.uid.set_it, wanted.uid.set_uid3_u.uid, " uid {}") +
              shown(wanted.gid.set_it, wanted.gid.set_gid3_u.gid, " gid {}") +
              shown(wanted.atime.set_it, wanted.atime.set_it, " atime {}") +
              shown(wanted.mtime.set_it, wanted.mtime.set_it, " mtime {}");
    return wanted;
  }

  nfsstat3 call_on_file() {
    static const std::vector<std::string> calls{"READ",     "WRITE",   "ACCESS",
                                                "truncate", "SETATTR", "READDIR"};
    const std::string& what = dice_.one_of(calls);
    const std::string path = what == "READDIR" ? dice_.one_of(directories_) : any_file();
    const nfs_fh3 file = fh(handle_of(path));
    story_ += fmt::format(" {} {}", what, path);
    if (what == "READ")
      return client_->NFS(READ, file, 0, 4)->status;
    if (what == "WRITE")
      return client_->write(handle_of(path), "more", dice_.below(20))->status;
    if (what == "READDIR")
      return client_->NFS(READDIR, file, 0, {}, 2048)->status;
    if (what == "SETATTR")
      return client_->NFS(SETATTR, file, any_attributes(), {})->status;
    if (what == "truncate")
      return truncate(path);
    const auto granted = client_->NFS(ACCESS, file, 0x3f);
    story_ += fmt::format(" gives {:x}", granted->ACCESS3res_u.resok.access);
    return granted->status;
  }

  /// truncate() takes a file's set-ID bits away, and so does nfs3_server. The kernel's server
  /// leaves that to its client. So they are taken away here, for both.
  nfsstat3 truncate(const std::string& path) {
    const nfsstat3 status =
        client_->NFS(SETATTR, fh(handle_of(path)), with_size(dice_.below(20)), {})->status;
    if (status == NFS3_OK)
      fs::permissions(top_ + path, fs::perms::set_uid | fs::perms::set_gid,
                      fs::perm_options::remove);
    return status;
  }

  nfsstat3 call_on_name() {
    static const std::vector<std::string> calls{"LOOKUP", "CREATE", "MKDIR", "SYMLINK", "MKNOD",
                                                "REMOVE", "RMDIR",  "LINK",  "RENAME"};
    const std::string& what = dice_.one_of(calls);
    const std::string folder = dice_.one_of(directories_);
    const std::string& name = dice_.one_of(names);
    const std::string path = folder + "/" + name;
    const diropargs3 where = in(handle_of(folder), name);
    story_ += fmt::format(" {} {}", what, path);
    if (what == "LOOKUP")
      return client_->NFS(LOOKUP, where)->status;
    if (what == "REMOVE")
      return client_->NFS(REMOVE, where)->status;
    if (what == "RMDIR")
      return client_->NFS(RMDIR, where)->status;
    if (what == "LINK" || what == "RENAME") {
      const fs::path old = any_file();
      story_ += " from " + old.native();
      if (what == "LINK" || old.empty()) // The top of the tree is not to be renamed.
        return client_->NFS(LINK, fh(handle_of(old)), where)->status;
      const std::string parent = old.native().substr(0, old.native().rfind('/'));
      return client_->NFS(RENAME, in(handle_of(parent), old.filename()), where)->status;
    }

    sattr3 wanted = any_attributes();
    wanted.mode.set_it = TRUE; // With none, the kernel's server makes a file that nobody can use.
    story_ += fmt::format(" with {:o}", wanted.mode.set_mode3_u.mode);
    if (what == "CREATE")
      return created(path, client_->NFS(CREATE, where, {GUARDED, {wanted}}));
    if (what == "MKDIR")
      return created(path, client_->NFS(MKDIR, where, wanted));
    if (what == "SYMLINK")
      return created(path, client_->NFS(SYMLINK, where, {wanted, text("nowhere")}));
    mknoddata3 special{dice_.one_in(2) ? NF3FIFO : NF3CHR, {}};
    special.mknoddata3_u.device = {wanted, {1, 3}}; // A FIFO's attributes lie at the same place.
    return created(path, client_->NFS(MKNOD, where, special));
  }

  template <class Results>
  nfsstat3 created(const std::string& path, const std::shared_ptr<Results>& results) {
    if (results->status == NFS3_OK) {
      const auto& [status, outcome] = *results;
      remember(path, copy_of(outcome.resok.obj.post_op_fh3_u.handle));
    }
    return results->status;
  }

  nfs_client* client_;
  std::string top_;
  dice dice_;
  std::map<ino_t, file_handle> handles_;
  std::vector<std::string> directories_;
  std::vector<std::string> files_;
  std::string story_;
};

} // namespace

TEST_CASE("nfs3_server allows and refuses what the kernel's server does", "[.differential]") {
  constexpr unsigned calls_per_seed = 100;
  const auto setting = [](const char* name) {
    const char* value = std::getenv(name);
    INFO(name << " has to be set");
    REQUIRE(value != nullptr);
    return std::string(value);
  };
  const rpcrdma::url kernel_export = setting("RPCRDMA_KERNEL_EXPORT");
  unsigned first = 0;
  unsigned last = 0;
  std::istringstream(setting("RPCRDMA_SEEDS")) >> first >> last;

  mounted ours(setting("RPCRDMA_KERNEL_OPTIONS") == "root_squash" ? command{}
                                                                  : command{"--no-root-squash"});
  nfs_client kernels(kernel_export.to_string(), mount_export(kernel_export, kernel_export.path));
  unsigned allowed = 0;
  for (unsigned seed = first; seed <= last; ++seed) {
    player tested(ours, ours.top, seed);
    player reference(kernels, kernel_export.path, seed);
    tree files = reference.describe_tree();
    for (unsigned number = 0; number < calls_per_seed; ++number) {
      const std::string expected = reference.play();
      INFO("seed " << seed << ", call " << number << ", " << expected
                   << concerned(files, expected));
      REQUIRE(tested.play() == expected);
      files = reference.describe_tree();
      const tree left = tested.describe_tree();
      REQUIRE(concerned(left, expected) == concerned(files, expected));
      REQUIRE((left == files));
    }
    allowed += tested.allowed;
  }
  const unsigned calls = (last - first + 1) * calls_per_seed;
  CHECK((allowed > calls / 4 && allowed < calls * 3 / 4));
}

} // namespace nfs3::test
