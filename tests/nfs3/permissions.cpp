// SPDX-License-Identifier: BSD-3-Clause
#include "harness.hpp"

namespace nfs3::test {

TEST_CASE_METHOD(mounted, "a server that is root acts for each caller") {
  if (::geteuid() != 0) {
    skip("only root can act for other users");
    return;
  }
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

  NFS_OK(MKDIR, in(root, "home"), with_mode(02750));
  const file_handle home = find("home");
  sattr3 owner{};
  owner.gid = {TRUE, {1002}};
  NFS_OK(SETATTR, fh(home), owner, {});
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

TEST_CASE_METHOD(mounted, "a server that is not root acts as itself, and keeps its handles") {
  if (::geteuid() == 0) {
    // The user may not be allowed on the way to the build folder, so it starts from a descriptor.
    launcher = {
        "/bin/sh", "-c",
        R"(exec 9<"$0" setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/9 "$@")"};
    restart();
    reconnect();
  }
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
