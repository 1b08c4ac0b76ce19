// SPDX-License-Identifier: BSD-3-Clause
// What only some file systems show. The lab case nfs3-file-systems runs each with TMPDIR on one.

#include "harness.hpp"

#include <set>

namespace nfs3::test {
namespace {

void shell(const std::string& folder, const std::string& script) {
  const outcome ended = run({"/bin/sh", "-ec", "cd \"$0\"\n" + script, folder});
  INFO(ended.err);
  REQUIRE(ended.status == 0);
}

} // namespace

TEST_CASE_METHOD(mounted, "files in Btrfs subvolumes have IDs of their own", "[.btrfs]") {
  shell(top, "btrfs subvolume create one; echo first >one/file\n"
             "btrfs subvolume snapshot one two; echo second >two/file");
  REQUIRE(status_of(path("one/file")).st_ino == status_of(path("two/file")).st_ino);

  std::set<fileid3> distinct;
  for (const char* name : {".", "one", "two", "one/file", "two/file"})
    CHECK(distinct.insert(NFS_OK(GETATTR, fh(find(name)))->obj_attributes.fileid).second);
  for (const char* name : {".", "two"}) {
    const auto page = NFS_OK(READDIR, fh(find(name)), 0, {}, 4096);
    for (const entry3* entry = page->reply.entries; entry != nullptr; entry = entry->nextentry)
      CHECK(entry->fileid ==
            NFS_OK(GETATTR, fh(find(fs::path(name) / entry->name)))->obj_attributes.fileid);
  }

  const file_handle file = find("two/file");
  file_handle old = handle_of_version_0_1(top, path("two/file"));
  restart();
  CHECK(read(file) == "second\n");
  CHECK(read(old) == "second\n");
  CHECK(NFS_OK(GETATTR, fh(old))->obj_attributes.fileid == status_of(path("two/file")).st_ino);
  ++old[11]; // The subvolume had another device number before a reboot.
  CHECK(read(old) == "second\n");
}

TEST_CASE_METHOD(mounted, "a handle outlives the copy-up of its file on overlayfs", "[.overlay]") {
  // The order decides whether the files of the lower layer are older than the upper directory.
  const std::string lower =
      "mkdir -p lower/folder lower/many; (cd lower/many; touch $(seq 50))\n"
      "echo one >lower/folder/file\n"
      "echo two >lower/local; echo three >lower/link; ln lower/link lower/twin\n";
  const std::string upper = "sleep 0.05; mkdir upper work; sleep 0.05\n";
  server->stop();
  shell(folder.path(),
        (GENERATE(true, false) ? lower + upper : upper + lower) +
            "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work x export");
  start();
  reconnect();
  root = mount_export(address, top, mount_port);
  const file_handle directory = find("folder");
  const file_handle file = find("folder/file");
  const file_handle local = find("local");

  CHECK(write(file, "O")->status == NFS3_OK);
  write_file(path("local"), "Two\n");
  for (int round = 0; round < 2; ++round) {
    CHECK(read(file) == "One\n");
    CHECK(read(local) == "Two\n");
    CHECK(probe(directory) == NFS3_OK);
    CHECK(find("folder") == directory);
    CHECK(find("folder/file") == file);
    restart();
  }

  // A WRITE does not say which of the two names it means, and overlayfs is about to part them.
  const file_handle link = find("link");
  CHECK(find("twin") == link);
  act_as(1001, 1001);
  CHECK(NFS(SETATTR, fh(link), with_mode(0666), {})->status == NFS3ERR_PERM);
  CHECK(status_of(path("twin")).st_ino == status_of(path("link")).st_ino);
  act_as(0, 0);
  CHECK(write(link, "T")->status == NFS3ERR_STALE);
  CHECK(read_file(path("link")) + read_file(path("twin")) == "three\nthree\n");

  check_removing_while_listing(*this, find("many"), 50);

  const file_handle deleted = make("new", "first");
  fs::remove(path("new"));
  ::usleep(50'000); // The clock for times of birth ticks slowly.
  make("new", "second");
  CHECK(probe(deleted) == NFS3ERR_STALE);
  server->stop();
  shell(folder.path(), "umount export");
}

TEST_CASE_METHOD(mounted, "a user who is over quota cannot write", "[.quota]") {
  const auto write_as = [&](unsigned user) {
    const std::string name = std::to_string(user);
    act_as(user, user);
    NFS_OK(CREATE, in(root, name), {GUARDED, {}});
    nfsstat3 status = NFS3_OK;
    for (offset3 offset = 0; offset < 1U << 20U && status == NFS3_OK; offset += 65536)
      status = write(find(name), noise(65536), offset, FILE_SYNC)->status;
    return status;
  };
  CHECK(write_as(1001) == NFS3ERR_DQUOT); // The lab case has allowed this user 100 KiB.
  CHECK(write_as(1002) == NFS3_OK);
}

} // namespace nfs3::test
