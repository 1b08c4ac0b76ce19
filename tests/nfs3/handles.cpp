// SPDX-License-Identifier: BSD-3-Clause
#include "harness.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>

#include "posix/descriptor.hpp"

namespace nfs3::test {

TEST_CASE_METHOD(mounted, "a handle follows its file through renames and restarts") {
  fs::create_directories(path("a/b"));
  const file_handle file = make("a/b/file", "content");
  const auto verifier = [&] {
    return std::string(NFS_OK(COMMIT, fh(file), 0, 0)->verf, NFS3_WRITEVERFSIZE);
  };
  const std::string first = verifier();

  NFS_OK(RENAME, in(root, "a"), in(root, "c"));
  CHECK(read(file) == "content");
  fs::rename(path("c/b"), path("moved"));
  CHECK(read(file) == "content");

  server->stop(SIGKILL);
  fs::rename(path("moved/file"), path("c/other"));
  start();
  CHECK(read(file) == "content");
  CHECK(verifier() != first);
  CHECK(mount_export(address, top, mount_port) == root);

  fs::create_hard_link(path("c/other"), path("twin"));
  NFS_OK(REMOVE, in(find("c"), "other"));
  CHECK(read(file) == "content");
}

TEST_CASE_METHOD(mounted, "a handle works at a depth that no path reaches") {
  const std::string name(250, 'd');
  std::vector<file_handle> levels{root};
  while (levels.size() < 20)
    levels.push_back(copy_of(NFS_OK(MKDIR, in(levels.back(), name), {})->obj.post_op_fh3_u.handle));
  restart();
  CHECK(probe(levels.back()) == NFS3_OK);
  for (levels.pop_back(); !levels.empty(); levels.pop_back())
    NFS_OK(RMDIR, in(levels.back(), name));
}

TEST_CASE_METHOD(mounted, "a handle dies with its file, even if the inode number lives on") {
  const file_handle old = make("file", "old");
  fs::remove(path("file"));
  const file_handle fresh = make("file", "fresh"); // Ext4 gives it the same number.
  CHECK(probe(old) == NFS3ERR_STALE);
  restart();
  CHECK(probe(old) == NFS3ERR_STALE);

  file_handle other_generation = fresh;
  ++other_generation.back();
  CHECK(probe(other_generation) == NFS3ERR_STALE);
  NFS_OK(REMOVE, in(root, "file"));
  CHECK(probe(fresh) == NFS3ERR_STALE);
  CHECK(probe("") == NFS3ERR_BADHANDLE);
  CHECK(probe(std::string(root.size(), 'x')) == NFS3ERR_BADHANDLE);
}

TEST_CASE_METHOD(mounted, "invented handles make the server look through the export only once") {
  const rpcrdma::posix::descriptor watcher(::inotify_init1(IN_NONBLOCK));
  REQUIRE(::inotify_add_watch(watcher.get(), top.c_str(), IN_ACCESS) >= 0);
  const auto was_listed = [&] {
    std::array<char, 4096> events{};
    return ::read(watcher.get(), events.data(), events.size()) > 0;
  };
  file_handle invented = root;
  for (char number = 1; number < 20; ++number) {
    invented[12] = number; // The top of the inode number.
    CHECK(probe(invented) == NFS3ERR_STALE);
    CHECK(was_listed() == (number == 1));
  }
}

TEST_CASE_METHOD(mounted, "a handle of version 0.1 opens") {
  write_file(path("file"), "content");
  const file_handle old = handle_of_version_0_1(top, path("file"));
  CHECK(read(old) == "content");
  CHECK(NFS_OK(GETATTR, fh(old))->obj_attributes.fileid == status_of(path("file")).st_ino);
}

TEST_CASE_METHOD(mounted, "the index forgets files that are deleted locally, but not moved ones") {
  fs::create_directory(path("folder"));
  const file_handle moved = make("folder/file", "content");
  restart();
  CHECK(probe(moved) == NFS3_OK);
  fs::rename(path("folder"), path("renamed"));
  constexpr unsigned churn = 3 * 4096;
  for (unsigned number = 0; number < churn; ++number) {
    make("passing", "");
    fs::remove(path("passing"));
  }
  SECTION("their number stays bounded") {
    CHECK(server->stop().counter("files_indexed") < churn / 2);
  }
  SECTION("a file that was forgotten is found again") { CHECK(read(moved) == "content"); }
}

TEST_CASE_METHOD(mounted, "calls that wait for one file, or for a survey, hold up no others") {
  const rpcrdma::posix::descriptor gate(::fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY));
  if (!gate)
    return skip("holding up an open needs fanotify and root");
  fs::create_directory(path("slow folder"));
  const file_handle slow = make("slow", "");
  const file_handle gone = make("gone", "");
  const file_handle quick = make("quick", "");
  fs::remove(path("gone"));
  for (const char* name : {"slow", "slow folder"}) // Their opens now wait for leave.
    REQUIRE(::fanotify_mark(gate.get(), FAN_MARK_ADD, FAN_OPEN_PERM | FAN_ONDIR, AT_FDCWD,
                            path(name).c_str()) == 0);

  static std::array<bool, 20> is_answered; // The client outlives this function.
  is_answered = {};
  for (bool& each : is_answered) {
    rpcrdma::message request = start_call(NFSPROC3_WRITE);
    const file_handle& file = &each == is_answered.data() ? gone : slow;
    encode(request, xdr_WRITE3args, {fh(file), 0, 1, UNSTABLE, {1, text("x")}});
    send(std::move(request), each);
  }
  CHECK(write(quick, "content", 0, FILE_SYNC)->status == NFS3_OK);
  NFS_OK(RENAME, in(root, "quick"), in(root, "quicker"));
  CHECK(read(quick) == "content");
  CHECK(std::count(is_answered.begin() + 1, is_answered.end(), true) == 0);
}

TEST_CASE_METHOD(mounted, "a survey finds files that a local program moves meanwhile") {
  rpcrdma::posix::descriptor gate(::fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY));
  if (!gate)
    return skip("holding up an open needs fanotify and root");
  std::vector<file_handle> files;
  for (const std::string name : {"one", "two"}) {
    fs::create_directory(path(name));
    files.push_back(make(name + "/stays", "content"));
    files.push_back(make(name + "/leaves", "content"));
    REQUIRE(::fanotify_mark(gate.get(), FAN_MARK_ADD, FAN_OPEN_PERM | FAN_ONDIR, AT_FDCWD,
                            path(name).c_str()) == 0);
  }
  file_handle invented = root;
  invented[12] = 1;
  static bool is_answered = false;
  rpcrdma::message request = start_call(NFSPROC3_GETATTR);
  encode(request, xdr_nfs_fh3, fh(invented));
  send(std::move(request), is_answered);
  CHECK(probe(root) == NFS3_OK);

  pollfd held_up{gate.get(), POLLIN, 0}; // The survey has read the top, and is about to read on.
  REQUIRE(::poll(&held_up, 1, 20'000) == 1);
  for (const std::string name : {"one", "two"}) {
    fs::rename(path(name + "/leaves"), path("from " + name));
    fs::rename(path(name), path(name + " renamed"));
  }
  gate = {};
  while (probe(invented) != NFS3ERR_STALE) {
  }
  for (const file_handle& file : files)
    CHECK(read(file) == "content");
}

TEST_CASE_METHOD(mounted, "no name leads outside the export") {
  CHECK(find("..") == root);
  for (const char* name : {"../outside/secret", "/etc", "../made", ""}) {
    CHECK(NFS(LOOKUP, in(root, name))->status == NFS3ERR_ACCES);
    CHECK(NFS(CREATE, in(root, name), {UNCHECKED, {}})->status == NFS3ERR_ACCES);
    CHECK(NFS(REMOVE, in(root, name))->status == NFS3ERR_ACCES);
  }
  make("f", "");
  CHECK(NFS(RENAME, in(root, "f"), in(root, "../f"))->status == NFS3ERR_ACCES);
  CHECK(NFS(RENAME, in(root, ".."), in(root, "g"))->status == NFS3ERR_INVAL);
  CHECK(NFS(MKDIR, in(root, ".."), {})->status == NFS3ERR_EXIST);

  rpcrdma::message with_nul = start_call(NFSPROC3_REMOVE);
  encode(with_nul, xdr_nfs_fh3, fh(root));
  with_nul.append_u32(2);
  with_nul.append_u32(std::uint32_t{'f'} << 24U);
  CHECK(exchange(with_nul, xdr_REMOVE3res)->status == NFS3ERR_ACCES);
  CHECK(fs::exists(path("f")));
}

TEST_CASE_METHOD(mounted, "no symlink or handle leads outside the export") {
  const std::string secret = folder / "outside/secret";
  const struct stat before = status_of(secret);
  fs::create_symlink(secret, path("to_file"));
  fs::create_symlink("../outside", path("to_folder"));
  const file_handle link = find("to_file");
  CHECK(NFS(LOOKUP, in(find("to_folder"), "secret"))->status == NFS3ERR_NOTDIR);
  CHECK(NFS(READDIR, fh(find("to_folder")), 0, {}, 4096)->status == NFS3ERR_NOTDIR);
  CHECK(NFS(READ, fh(link), 0, 10)->status == NFS3ERR_INVAL);
  CHECK(write(link, "x")->status == NFS3ERR_INVAL);
  CHECK(NFS(SETATTR, fh(link), with_size(0), {})->status == NFS3ERR_INVAL);
  CHECK(NFS(CREATE, in(root, "to_file"), {UNCHECKED, {with_size(0)}})->status == NFS3ERR_EXIST);
  NFS_OK(SETATTR, fh(link), with_mode(0777), {});
  NFS_OK(LINK, fh(link), in(root, "twin"));
  CHECK(fs::is_symlink(path("twin")));
  const struct stat after = status_of(secret);
  CHECK((after.st_mode == before.st_mode && after.st_size == 6 && after.st_nlink == 1));

  // A genuine handle, of a file that has left, with a symlink where its folder was.
  fs::create_directory(path("folder"));
  const file_handle file = make("folder/file", "");
  fs::rename(path("folder"), folder / "outside/folder");
  fs::create_symlink("../outside/folder", path("folder"));
  CHECK(probe(file) == NFS3ERR_STALE);

  REQUIRE(::mkfifo(path("fifo").c_str(), 0666) == 0);
  CHECK(NFS(READ, fh(find("fifo")), 0, 10)->status == NFS3ERR_INVAL);
  CHECK(write(find("fifo"), "x")->status == NFS3ERR_INVAL);
}

TEST_CASE_METHOD(mounted, "a file that READ keeps open is still checked, and is soon closed") {
  const file_handle file = make("file", "one", 0644);
  CHECK(read(file) == "one");
  fs::rename(path("file"), folder / "outside/file");
  CHECK(NFS(READ, fh(file), 0, 10)->status == NFS3ERR_STALE);

  CHECK(read(make("file", "two")) == "two");
  fs::remove(path("file"));
  CHECK(read(make("file", "three")) == "three");
  fs::remove(path("file"));
  const auto is_held = [&] {
    const fs::directory_iterator all("/proc/" + std::to_string(server->id()) + "/fd");
    return std::any_of(begin(all), end(all), [](const fs::directory_entry& each) {
      std::error_code closed;
      return fs::read_symlink(each, closed).string().ends_with("/file (deleted)");
    });
  };
  for (int tries = 0; tries < 2000 && is_held(); ++tries)
    ::usleep(10'000);
  CHECK_FALSE(is_held());
}

} // namespace nfs3::test
