// SPDX-License-Identifier: BSD-3-Clause
#include "harness.hpp"
#include "posix/descriptor.hpp"

#include <fmt/format.h>

#include <sys/fsuid.h>
#include <sys/inotify.h>

namespace nfs3::test {
namespace {

/// While this exists, the sockets that the test makes belong to that user.
class sockets_of {
public:
  explicit sockets_of(uid_t user) { ::setfsuid(user); }
  sockets_of(const sockets_of&) = delete;
  sockets_of& operator=(const sockets_of&) = delete;
  ~sockets_of() { ::setfsuid(0); }
};

void connect_as(nfs_client& client, uid_t user) {
  const sockets_of owner(user);
  client.reconnect();
  client.exchange(client.start_call(NFSPROC3_NULL));
}

std::string owner_and_mode(const std::string& path) {
  const struct stat status = status_of(path);
  return fmt::format("{}:{} {:o}", status.st_uid, status.st_gid, status.st_mode & ALLPERMS);
}

/// The server runs as user 65534 if the test is root's.
class mounted_without_root : public mounted_with_defaults {
public:
  [[nodiscard]] bool give_up_root() {
    if (::geteuid() != 0)
      return true;
    // The user may not be allowed on the way to the build folder, so it starts from a descriptor.
    launcher = {
        "/bin/sh", "-c",
        R"(exec 9<"$0" setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/9 "$@")"};
    command help = launcher;
    help.insert(help.end(), {RPCRDMA_BIN_DIR "/nfs3_server", "--help"});
    if (run(help).err.find("error while loading shared libraries") != std::string::npos) {
      skip("the server's shared libraries are where another user cannot read them");
      return false;
    }
    restart();
    reconnect();
    return true;
  }
  [[nodiscard]] bool has_user_namespace() const {
    const std::string id = std::to_string(server->id());
    const bool has_helper = !read_file("/proc/" + id + "/task/" + id + "/children").empty();
    if (!has_helper)
      skip("this system gives ordinary users no user namespace");
    return has_helper;
  }
};

} // namespace

TEST_CASE_METHOD(mounted, "a server that is root acts for each caller") {
  if (!is_root())
    return;
  const file_handle secret = make("secret", "root's", 0600);
  const file_handle set_id = make("set_id", "", 04777);
  fs::permissions(top, fs::perms::sticky_bit, fs::perm_options::add);

  act_as(1000, 1001, 1002);
  CHECK(NFS(READ, fh(secret), 0, 10)->status == NFS3ERR_ACCES);
  CHECK(write(secret, "x")->status == NFS3ERR_ACCES);
  CHECK(NFS(SETATTR, fh(secret), with_size(0), {})->status == NFS3ERR_ACCES);
  CHECK(NFS(SETATTR, fh(secret), with_mode(0666), {})->status == NFS3ERR_PERM);
  CHECK(NFS(REMOVE, in(root, "secret"))->status == NFS3ERR_PERM);
  CHECK(NFS(RENAME, in(root, "secret"), in(root, "taken"))->status == NFS3ERR_PERM);
  CHECK(NFS(MKNOD, in(root, "device"), {NF3CHR, {}})->status == NFS3ERR_PERM);
  CHECK(NFS_OK(ACCESS, fh(secret), 0x3f)->access == 0);
  CHECK(write(set_id, "x")->status == NFS3_OK);
  CHECK(status_of(path("set_id")).st_mode == (S_IFREG | 0777));

  NFS_OK(MKDIR, in(root, "home"), with_mode(0750));
  const file_handle home = find("home");
  sattr3 owner{};
  owner.gid = {TRUE, {1002}};
  NFS_OK(SETATTR, fh(home), owner, {});
  NFS_OK(SETATTR, fh(home), with_mode(02750), {});
  owner.uid = {TRUE, {0}};
  CHECK(NFS(SETATTR, fh(home), owner, {})->status == NFS3ERR_PERM);
  NFS_OK(CREATE, in(home, "file"), {GUARDED, {with_mode(0444)}});
  const struct stat made = status_of(path("home/file"));
  CHECK((made.st_uid == 1000 && made.st_gid == 1002));
  CHECK(write(find("home/file"), "by its owner")->status == NFS3_OK);

  act_as(2000, 2000, 1002);
  CHECK(NFS_OK(ACCESS, fh(home), 0x3f)->access == (ACCESS3_READ | ACCESS3_LOOKUP));
  CHECK(NFS(MKDIR, in(home, "new"), {})->status == NFS3ERR_ACCES);
  flavor = rpcrdma::wire::auth_flavor::none;
  credential.clear();
  CHECK(NFS(LOOKUP, in(home, "file"))->status == NFS3ERR_ACCES);
  CHECK(NFS(READDIR, fh(home), 0, {}, 4096)->status == NFS3ERR_ACCES);
}

TEST_CASE_METHOD(mounted_with_defaults, "root is squashed, and so is root's group") {
  if (!is_root())
    return;
  const file_handle secret = make("secret", "root's", 0660);
  CHECK(NFS(READ, fh(secret), 0, 10)->status == NFS3ERR_ACCES);
  NFS_OK(CREATE, in(root, "shell"), {GUARDED, {with_mode(04755)}});
  CHECK(owner_and_mode(path("shell")) == "65534:65534 4755");
  for (const auto& [gid, extra_gid] : {std::pair(0U, 1000U), {1000U, 0U}, {~0U, ~0U}}) {
    act_as(1000, gid, extra_gid);
    CHECK(NFS(READ, fh(secret), 0, 10)->status == NFS3ERR_ACCES);
  }
  act_as(~0U, 1000);
  CHECK(NFS(READ, fh(secret), 0, 10)->status == NFS3ERR_ACCES);
}

TEST_CASE_METHOD(mounted, "a local user acts only as that user, with groups that it really has") {
  if (!is_root())
    return;
  const auto owned = [&](const char* name, uid_t uid, gid_t gid) {
    const file_handle file = make(name, "secret", 0660);
    REQUIRE(::chown(path(name).c_str(), uid, gid) == 0);
    return file;
  };
  const file_handle roots = owned("root's", 0, 0);
  const file_handle others = owned("other's", 61002, 61002);
  const file_handle shared = owned("shared", 61002, 61003);
  process login({"/usr/bin/setpriv", "--reuid=61001", "--regid=61001", "--groups=61003", "sh", "-c",
                 "echo ready; exec sleep 60"});
  login.wait_for_line("ready");

  connect_as(*this, 61001);
  for (const unsigned claimed : {0U, 61002U, 61001U}) {
    act_as(claimed, claimed == 0 ? 0 : 61002, 61002);
    CHECK(NFS(READ, fh(roots), 0, 10)->status == NFS3ERR_ACCES);
    CHECK(NFS(READ, fh(others), 0, 10)->status == NFS3ERR_ACCES);
    const std::string name = std::to_string(claimed);
    NFS_OK(CREATE, in(root, name), {GUARDED, {with_mode(04755)}});
    CHECK(owner_and_mode(path(name)) == "61001:61001 4755");
  }
  act_as(61001, 61001, 61003);
  CHECK(read(shared) == "secret");
}

TEST_CASE_METHOD(mounted, "an ACL allows and refuses what it does locally") {
  if (!is_root())
    return;
  const file_handle file = make("file", "content", 0600);
  REQUIRE(::chown(path("file").c_str(), 1000, 2000) == 0);
  set_acl(path("file"), 6, 1001, 6, 0, 0);
  act_as(1002, 2000);
  CHECK(write(file, "x")->status == NFS3ERR_ACCES);
  CHECK(NFS_OK(ACCESS, fh(file), 0x3f)->access == 0);
  act_as(1001, 1001);
  CHECK(write(file, "C")->status == NFS3_OK);
  CHECK(read(file) == "Content");
  act_as(1002, 2000); // The file is open now, from that READ.
  CHECK(NFS(READ, fh(file), 0, 10)->status == NFS3ERR_ACCES);
}

TEST_CASE_METHOD(mounted, "MOUNT leads only where its caller may search, and a handle anywhere") {
  if (!is_root())
    return;
  fs::create_directories(path("private/open"));
  const file_handle file = make("private/open/file", "content");
  REQUIRE(::chown(path("private").c_str(), 1000, 1000) == 0);
  fs::permissions(path("private"), fs::perms::owner_all);
  CHECK(mount_export(address, path("private/open"), mount_port) == find("private/open"));
  {
    const sockets_of owner(1001);
    CHECK_THROWS_WITH(mount_export(address, path("private/open"), mount_port),
                      Catch::Contains("Permission denied"));
  }
  act_as(1001, 1001);
  CHECK(read(file) == "content");

  server_flags = {};
  restart();
  CHECK_THROWS_WITH(mount_export(address, path("private/open"), mount_port),
                    Catch::Contains("Permission denied"));
}

TEST_CASE_METHOD(mounted, "--read-only refuses every change") {
  const file_handle file = make("file", "content", 0666);
  fs::create_directory(path("folder"));
  server_flags.emplace_back("--read-only");
  restart();
  for (const nfsstat3 status :
       {write(file, "x")->status, NFS(SETATTR, fh(file), with_size(0), {})->status,
        NFS(CREATE, in(root, "new"), {UNCHECKED, {}})->status,
        NFS(MKDIR, in(root, "new"), {})->status,
        NFS(SYMLINK, in(root, "new"), {{}, text("file")})->status,
        NFS(MKNOD, in(root, "new"), {NF3FIFO, {}})->status,
        NFS(LINK, fh(file), in(root, "new"))->status, NFS(REMOVE, in(root, "file"))->status,
        NFS(RMDIR, in(root, "folder"))->status,
        NFS(RENAME, in(root, "file"), in(root, "new"))->status})
    CHECK(status == NFS3ERR_ROFS);
  CHECK(NFS_OK(ACCESS, fh(file), 0x3f)->access == ACCESS3_READ);
  CHECK(read(find("file")) == "content");
}

TEST_CASE_METHOD(mounted_without_root, "a server that is not root refuses other local users") {
  if (!is_root() || !give_up_root())
    return;
  connect_as(*this, 1001);
  rpcrdma::message request = start_call(NFSPROC3_GETATTR);
  encode(request, xdr_nfs_fh3, fh(root));
  CHECK(exchange(request).header().auth_status == AUTH_TOOWEAK);
  connect_as(*this, 65534);
  CHECK(probe(root) == NFS3_OK);
  CHECK_THAT(server->stop().err, Catch::Contains("refused: it is user 1001"));
}

TEST_CASE_METHOD(mounted_without_root, "a WRITE to a read-only file leaves its mode alone") {
  // A user namespace gives no rights over a file of another group, so there the server has to keep
  // the file open, as it does on a system that has no user namespaces.
  const bool has_other_group = GENERATE(false, true);
  if ((has_other_group && !is_root()) || !give_up_root())
    return;
  if (has_other_group)
    fs::permissions(top, fs::perms::set_gid, fs::perm_options::add);
  NFS_OK(CREATE, in(root, "created"), {GUARDED, {with_mode(0444)}});
  NFS_OK(CREATE, in(root, "changed"), {GUARDED, {with_mode(0644)}});
  NFS_OK(SETATTR, fh(find("changed")), with_mode(0), {});

  const rpcrdma::posix::descriptor watcher(::inotify_init1(IN_NONBLOCK));
  REQUIRE(::inotify_add_watch(watcher.get(), top.c_str(), IN_ATTRIB) >= 0);
  const auto use_both = [&] {
    for (const char* name : {"created", "changed"}) {
      CHECK(write(find(name), "content", 0, FILE_SYNC)->status == NFS3_OK);
      CHECK(read(find(name)) == "content");
    }
  };
  use_both();
  if (!has_other_group && has_user_namespace()) {
    restart();
    use_both();
  }
  std::array<char, 4096> events{};
  CHECK(::read(watcher.get(), events.data(), events.size()) == -1);
}

TEST_CASE_METHOD(mounted_without_root, "handles reach into a directory that may not be searched") {
  if (!give_up_root() || !has_user_namespace())
    return;
  NFS_OK(MKDIR, in(root, "folder"), with_mode(0700));
  const file_handle closed = find("folder");
  NFS_OK(CREATE, in(closed, "file"), {GUARDED, {}});
  const file_handle file = find("folder/file");
  NFS_OK(SETATTR, fh(closed), with_mode(0600), {});
  CHECK(probe(file) == NFS3_OK);
  CHECK(NFS(LOOKUP, in(closed, "file"))->status == NFS3ERR_ACCES);
  restart();
  CHECK(probe(file) == NFS3_OK);
  NFS_OK(SETATTR, fh(closed), with_mode(0700), {});
}

TEST_CASE_METHOD(mounted_without_root,
                 "a server that is not root acts as itself, and keeps its handles") {
  if (!give_up_root())
    return;
  act_as(4321, 4321);
  NFS_OK(MKDIR, in(root, "folder"), with_mode(0700));
  NFS_OK(CREATE, in(find("folder"), "file"), {GUARDED, {with_mode(0444)}});
  const file_handle file = find("folder/file");
  CHECK(write(file, "content", 0, FILE_SYNC)->status == NFS3_OK);
  const struct stat made = status_of(path("folder/file"));
  CHECK((made.st_mode == (S_IFREG | 0444) && made.st_uid != 0 && made.st_uid != 4321));

  NFS_OK(RENAME, in(root, "folder"), in(root, "renamed"));
  restart();
  CHECK(read(file) == "content");
}

} // namespace nfs3::test
