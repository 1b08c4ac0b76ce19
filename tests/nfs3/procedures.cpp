// SPDX-License-Identifier: BSD-3-Clause
#include "harness.hpp"

#include <sys/statvfs.h>

#include <set>

namespace nfs3::test {

TEST_CASE_METHOD(mounted, "calls that cannot run get the RPC status that says why") {
  using status = rpcrdma::wire::accept_status;
  CHECK(exchange(start_call(NFSPROC3_NULL)).header().succeeded());
  CHECK(exchange(start_call(0, 100227)).header().accepted == status::program_unavailable);
  CHECK(exchange(start_call(22)).header().accepted == status::procedure_unavailable);
  const auto mismatch = exchange(start_call(0, NFS_PROGRAM, 4)).header();
  CHECK(mismatch.accepted == status::program_mismatch);
  CHECK((mismatch.low == 3 && mismatch.high == 3));
  for (std::uint32_t procedure = 1; procedure <= NFSPROC3_COMMIT; ++procedure) {
    rpcrdma::message request = start_call(procedure);
    request.append_u32(~0U);
    CHECK(exchange(request).header().accepted == status::garbage_arguments);
  }
  credential.resize(8);
  CHECK(exchange(start_call(NFSPROC3_NULL)).header().auth_status == AUTH_BADCRED);
}

TEST_CASE_METHOD(mounted, "GETATTR and SETATTR agree with the file, and the guard holds") {
  const file_handle file = make("file", "0123456789", 0640);
  const fattr3 old = NFS_OK(GETATTR, fh(file))->obj_attributes;
  CHECK((old.type == NF3REG && old.mode == 0640 && old.size == 10 && old.nlink == 1));
  CHECK(old.fileid == status_of(path("file")).st_ino);

  sattr3 wanted = with_size(4);
  wanted.mode = {TRUE, {0600}};
  wanted.mtime = {SET_TO_CLIENT_TIME, {{1234567, 89}}};
  CHECK(NFS(SETATTR, fh(file), wanted, {TRUE, {{1, 2}}})->status == NFS3ERR_NOT_SYNC);
  CHECK(read_file(path("file")) == "0123456789");
  const wcc_data changes = NFS_OK(SETATTR, fh(file), wanted, {TRUE, {old.ctime}})->obj_wcc;
  CHECK(changes.before.pre_op_attr_u.attributes.size == 10);
  CHECK(present(changes.after).size == 4);
  const struct stat now = status_of(path("file"));
  CHECK((now.st_mode == (S_IFREG | 0600) && now.st_mtim.tv_sec == 1234567 && now.st_size == 4));
  CHECK(NFS(SETATTR, fh(file), with_size(~size3{0}), {})->status == NFS3ERR_FBIG);
}

TEST_CASE_METHOD(mounted, "WRITE, COMMIT and READ move any length, by chunks when it is long") {
  for (const std::size_t size : {0U, 1U, 3U, 3901U, 4096U, 65537U, 1U << 20U}) {
    const std::string name = std::to_string(size);
    const std::string content = noise(size);
    const file_handle file = make(name, "");
    const auto written = write(file, content);
    REQUIRE(written->status == NFS3_OK);
    const WRITE3resok& ok = written->WRITE3res_u.resok;
    CHECK(
        (ok.count == size && ok.committed == UNSTABLE && present(ok.file_wcc.after).size == size));
    CHECK(std::memcmp(NFS_OK(COMMIT, fh(file), 0, 0)->verf, ok.verf, sizeof ok.verf) == 0);
    CHECK((read_file(path(name)) == content));
    CHECK((read(file) == content));
  }
  const outcome ended = server->stop();
  CHECK(ended.status == 0);
  CHECK(ended.counter("read_chunk_bytes") > 1U << 20U);
  CHECK(ended.counter("write_chunk_bytes") > 1U << 20U);
  CHECK(ended.counter("bytes_staged") == 0);
}

TEST_CASE_METHOD(mounted, "READ and WRITE at the edges") {
  const file_handle file = make("file", "0123456789");
  CHECK_FALSE(NFS_OK(READ, fh(file), 2, 7)->eof);
  CHECK(NFS_OK(READ, fh(file), 2, 8)->eof);
  const auto beyond = NFS_OK(READ, fh(file), ~offset3{0}, 8192);
  CHECK((beyond->eof && beyond->count == 0 && present(beyond->file_attributes).size == 10));
  const auto directory = NFS(READ, fh(root), 0, 8192);
  CHECK(directory->status == NFS3ERR_ISDIR);
  CHECK(present(directory->READ3res_u.resfail.file_attributes).type == NF3DIR);

  CHECK(write(file, "x", 11, DATA_SYNC)->WRITE3res_u.resok.committed == FILE_SYNC);
  CHECK(read_file(path("file")) == std::string("0123456789\0x", 12));
  CHECK(write(file, "x", ~offset3{0})->status == NFS3ERR_FBIG);

  rpcrdma::message lying = start_call(NFSPROC3_WRITE);
  encode(lying, xdr_WRITE3args, {fh(file), 0, 100, UNSTABLE, {1, text("x")}});
  CHECK(exchange(lying).header().accepted == rpcrdma::wire::accept_status::garbage_arguments);
}

TEST_CASE_METHOD(mounted, "a value outside its enum is garbage") {
  const auto is_garbage = [&](std::uint32_t procedure, std::initializer_list<std::uint32_t> words) {
    rpcrdma::message request = start_call(procedure);
    encode(request, xdr_nfs_fh3, fh(root));
    for (const std::uint32_t word : words)
      request.append_u32(word);
    return exchange(request).header().accepted == rpcrdma::wire::accept_status::garbage_arguments;
  };
  for (const std::uint32_t value : {1U, 99U}) {
    CHECK(is_garbage(NFSPROC3_WRITE, {0, 0, 0, value, 0}) == (value == 99));
    CHECK(is_garbage(NFSPROC3_SETATTR, {0, 0, 0, 0, value, 0, 0}) == (value == 99));
    CHECK(is_garbage(NFSPROC3_MKNOD, {0, value}) == (value == 99));
  }
}

TEST_CASE_METHOD(mounted, "CREATE in its three modes") {
  const auto made = NFS_OK(CREATE, in(root, "new"), {GUARDED, {with_mode(0666)}});
  CHECK(copy_of(made->obj.post_op_fh3_u.handle) == find("new"));
  CHECK(made->dir_wcc.before.attributes_follow);
  CHECK(status_of(path("new")).st_mode == (S_IFREG | 0666));
  CHECK(NFS(CREATE, in(root, "new"), {GUARDED, {}})->status == NFS3ERR_EXIST);

  write_file(path("new"), "kept");
  CHECK(present(NFS_OK(CREATE, in(root, "new"), {UNCHECKED, {}})->obj_attributes).size == 4);
  NFS_OK(CREATE, in(root, "new"), {UNCHECKED, {with_size(0)}});
  CHECK(read_file(path("new")).empty());

  createhow3 exclusive{EXCLUSIVE, {}};
  std::memset(exclusive.createhow3_u.verf, 0xf3, NFS3_CREATEVERFSIZE);
  NFS_OK(CREATE, in(root, "once"), exclusive);
  restart();
  NFS_OK(CREATE, in(root, "once"), exclusive);
  exclusive.createhow3_u.verf[7] = 0;
  CHECK(NFS(CREATE, in(root, "once"), exclusive)->status == NFS3ERR_EXIST);
}

TEST_CASE_METHOD(mounted, "names are made, linked, renamed and removed") {
  NFS_OK(MKDIR, in(root, "dir"), with_mode(01770));
  CHECK(status_of(path("dir")).st_mode == (S_IFDIR | 01770));
  const file_handle directory = find("dir");
  CHECK(find("dir/..") == root);
  CHECK(find("dir/.") == directory);

  std::string target(4000, 't');
  NFS_OK(SYMLINK, in(root, "link"), {{}, target.data()});
  CHECK(fs::read_symlink(path("link")) == target);
  CHECK(NFS_OK(READLINK, fh(find("link")))->data == target);
  CHECK(NFS(READLINK, fh(root))->status == NFS3ERR_INVAL);
  sattr3 touched{};
  touched.mtime = {SET_TO_CLIENT_TIME, {{77, 0}}};
  NFS_OK(SETATTR, fh(find("link")), touched, {});
  CHECK(status_of(path("link")).st_mtim.tv_sec == 77);

  NFS_OK(MKNOD, in(root, "fifo"), {NF3FIFO, {}});
  CHECK(fs::is_fifo(path("fifo")));
  CHECK(NFS(MKNOD, in(root, "odd"), {NF3REG, {}})->status == NFS3ERR_BADTYPE);

  const file_handle file = make("file", "content");
  CHECK(present(NFS_OK(LINK, fh(file), in(directory, "twin"))->file_attributes).nlink == 2);
  CHECK(NFS(LINK, fh(file), in(directory, "twin"))->status == NFS3ERR_EXIST);
  NFS_OK(RENAME, in(root, "file"), in(root, "fifo"));
  CHECK(read_file(path("fifo")) == "content");
  CHECK(NFS(RENAME, in(root, "file"), in(root, "x"))->status == NFS3ERR_NOENT);
  CHECK(NFS(RENAME, in(root, "dir"), in(directory, "x"))->status == NFS3ERR_INVAL);

  CHECK(NFS(RMDIR, in(root, "dir"))->status == NFS3ERR_NOTEMPTY);
  CHECK(NFS(RMDIR, in(root, "fifo"))->status == NFS3ERR_NOTDIR);
  CHECK(NFS(REMOVE, in(root, "dir"))->status == NFS3ERR_ISDIR);
  NFS_OK(REMOVE, in(directory, "twin"));
  NFS_OK(RMDIR, in(root, "dir"));
  CHECK_FALSE(fs::exists(path("dir")));
  CHECK(read(file) == "content");
  CHECK(NFS(LOOKUP, in(file, "x"))->status == NFS3ERR_NOTDIR);
  CHECK(NFS(LOOKUP, in(root, std::string(256, 'n')))->status == NFS3ERR_NAMETOOLONG);
}

TEST_CASE_METHOD(mounted, "listings are whole, and keep to their counts") {
  std::multiset<std::string> expected{".", ".."};
  for (std::size_t number = 0; number < 300; ++number)
    write_file(path(*expected.insert(std::to_string(number) + std::string(number % 90, 'n'))), "");

  std::multiset<std::string> plain;
  cookie3 cookie = 0;
  for (bool at_end = false; !at_end;) {
    const auto page = NFS_OK(READDIR, fh(root), cookie, {}, 1000);
    CHECK(::xdr_sizeof(untyped(xdr_READDIR3resok), page.get()) <= 1000);
    for (const entry3* entry = page->reply.entries; entry != nullptr; entry = entry->nextentry) {
      plain.insert(entry->name);
      cookie = entry->cookie;
    }
    at_end = page->reply.eof != 0;
  }
  CHECK(plain == expected);

  std::multiset<std::string> detailed;
  cookie = 0;
  for (bool at_end = false; !at_end;) {
    const auto page = NFS_OK(READDIRPLUS, fh(root), cookie, {}, 8192, 16384);
    CHECK(::xdr_sizeof(untyped(xdr_READDIRPLUS3resok), page.get()) <= 16384);
    for (const auto* entry = page->reply.entries; entry != nullptr; entry = entry->nextentry) {
      detailed.insert(entry->name);
      cookie = entry->cookie;
      CHECK(present(entry->name_attributes).fileid == entry->fileid);
      CHECK(copy_of(entry->name_handle.post_op_fh3_u.handle) == find(entry->name));
    }
    at_end = page->reply.eof != 0;
  }
  CHECK(detailed == expected);

  CHECK(NFS(READDIR, fh(root), 0, {}, 110)->status == NFS3ERR_TOOSMALL);
  CHECK(NFS(READDIR, fh(root), ~cookie3{0}, {}, 1000)->status == NFS3ERR_BAD_COOKIE);
}

TEST_CASE_METHOD(mounted, "a client that removes files as it lists them sees each", "[listing]") {
  for (int number = 0; number < 100; ++number)
    write_file(path(std::to_string(number)), "");
  check_removing_while_listing(*this, root, 100);
}

TEST_CASE_METHOD(mounted, "FSSTAT, FSINFO and PATHCONF describe the file system") {
  struct statvfs space{};
  REQUIRE(::statvfs(top.c_str(), &space) == 0);
  CHECK(NFS_OK(FSSTAT, fh(root))->tbytes == space.f_blocks * space.f_frsize);
  CHECK(NFS_OK(FSINFO, fh(root))->wtmax == 1U << 20U);
  CHECK(NFS_OK(PATHCONF, fh(root))->name_max == space.f_namemax);
}

TEST_CASE_METHOD(mounted, "a call that is repeated on a new connection gets its first answer") {
  make("file", "");
  rpcrdma::message request = start_call(NFSPROC3_REMOVE);
  encode(request, xdr_diropargs3, in(root, "file"));
  CHECK(exchange(request, xdr_REMOVE3res)->status == NFS3_OK);
  make("file", "a new one");
  reconnect();
  CHECK(exchange(request, xdr_REMOVE3res)->status == NFS3_OK);
  CHECK(fs::exists(path("file")));
}

} // namespace nfs3::test
