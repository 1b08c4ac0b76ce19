// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A running nfs3_server, and a client that decodes its replies with rpcgen's routines.

#include "common/nfs/mount_client.hpp"
#include "common/nfs/xdr_message.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <nfs3.h>
#include <rpcrdma/nfs.hpp>
#include <rpcrdma/rpcrdma.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <random>

/// Calls a procedure with these fields of its arguments. The value points to its results.
#define NFS(procedure, ...)                                                                        \
  call(NFSPROC3_##procedure, xdr_##procedure##3args, {__VA_ARGS__}, xdr_##procedure##3res)
/// The same for a call that must succeed: the value points to its `resok`.
#define NFS_OK(procedure, ...)                                                                     \
  nfs3::test::successful(NFS(procedure, __VA_ARGS__),                                              \
                         [](auto& all) { return &(all.procedure##3res_u).resok; })

namespace nfs3::test {

namespace fs = std::filesystem;
using namespace rpcrdma::test;

inline char* text(const char* constant) { return const_cast<char*>(constant); }
inline nfs_fh3 fh(const file_handle& handle) {
  return {{static_cast<u_int>(handle.size()), text(handle.data())}};
}
inline file_handle copy_of(const nfs_fh3& handle) {
  return {handle.data.data_val, handle.data.data_len};
}
inline diropargs3 in(const file_handle& directory, const std::string& name) {
  return {fh(directory), text(name.c_str())};
}
inline sattr3 with_mode(mode3 mode) {
  sattr3 wanted{};
  wanted.mode = {TRUE, {mode}};
  return wanted;
}
inline sattr3 with_size(size3 size) {
  sattr3 wanted{};
  wanted.size = {TRUE, {size}};
  return wanted;
}
inline const fattr3& present(const post_op_attr& attributes) {
  REQUIRE(attributes.attributes_follow);
  return attributes.post_op_attr_u.attributes;
}
inline struct stat status_of(const std::string& path) {
  struct stat status{};
  REQUIRE(::lstat(path.c_str(), &status) == 0);
  return status;
}
inline std::string noise(std::size_t size) {
  std::minstd_rand source(static_cast<unsigned>(size) + 1);
  std::string bytes(size, '\0');
  for (char *at = bytes.data(), *end = at + size; at != end; ++at)
    *at = static_cast<char>(source() >> 8U);
  return bytes;
}

template <class Results, class Pick>
auto successful(const std::shared_ptr<Results>& all, Pick pick) {
  REQUIRE(all->status == NFS3_OK);
  return std::shared_ptr<std::remove_pointer_t<decltype(pick(*all))>>(all, pick(*all));
}

/// `folder / "export"` is served, and `folder / "outside"` is not.
class served_folder {
public:
  explicit served_folder(command with = {"--no-root-squash"}) : server_flags(std::move(with)) {
    fs::create_directory(top);
    fs::permissions(top, fs::perms::all);
    fs::permissions(folder.path(), fs::perms::all);
    fs::create_directory(folder / "outside");
    write_file(folder / "outside/secret", "secret");
    start();
  }

  void start() {
    command words = launcher;
    words.insert(words.end(), {std::string(RPCRDMA_BIN_DIR) + "/nfs3_server", "--export", top,
                               "--listen", address, "--mount-port", "0", "--stats"});
    words.insert(words.end(), server_flags.begin(), server_flags.end());
    server = std::make_unique<server_process>(words);
    address = server->url();
    mount_port = rpcrdma::url(server->wait_for_line("mount service on ")).port;
  }
  void restart() {
    server->stop(SIGKILL);
    start();
  }
  [[nodiscard]] std::string path(const std::string& name) const { return top + "/" + name; }

  temporary_directory folder;
  std::string top = folder / "export";
  command launcher;
  std::string address = "iwarp://127.0.0.1:0";
  std::uint16_t mount_port = 0;
  std::unique_ptr<server_process> server;
  command server_flags;
};

/// A client of any NFSv3 server.
class nfs_client {
public:
  nfs_client(std::string_view server, file_handle mounted_root, std::string source = "")
      : root(std::move(mounted_root)), server_(server), source_(std::move(source)) {
    reconnect();
    act_as(::geteuid(), ::getegid());
  }

  void connect_to(std::string_view other) {
    server_ = other;
    reconnect();
  }
  void reconnect() {
    rpcrdma::client_options options;
    options.transport.binding = rpcrdma::nfs_binding();
    options.transport.source = source_;
    client_.emplace(engine_, server_, options);
  }
  /// The fields of AUTH_SYS: RFC 5531, appendix A.
  void act_as(std::uint32_t uid, std::uint32_t gid, std::uint32_t extra_gid = 54321) {
    rpcrdma::message fields;
    for (const std::uint32_t word : {0U, 0U, uid, gid, 1U, extra_gid})
      fields.append_u32(word);
    credential.resize(fields.size());
    fields.copy_to(0, credential);
  }

  rpcrdma::message start_call(std::uint32_t procedure, std::uint32_t program = NFS_PROGRAM,
                              std::uint32_t version = NFS_V3) {
    return client_->start_call(program, version, procedure, {flavor, credential});
  }
  /// Sends a call, and does not wait for its reply.
  void send(rpcrdma::message request, bool& is_answered) {
    client_->call(std::move(request), {}, [&](const rpcrdma::error& cause, const rpcrdma::reply&) {
      is_answered = !cause;
    });
  }
  void wait_until(const bool& is_answered) {
    while (!is_answered)
      engine_.run_once();
  }
  std::pair<rpcrdma::error, rpcrdma::reply> try_exchange(rpcrdma::message request) {
    std::optional<rpcrdma::error> failed;
    rpcrdma::reply answer;
    client_->call(std::move(request), {.timeout = std::chrono::seconds(20), .repeatable = true},
                  [&](const rpcrdma::error& cause, rpcrdma::reply got) {
                    failed = cause;
                    answer = std::move(got);
                  });
    while (!failed)
      engine_.run_once();
    return {*failed, std::move(answer)};
  }
  rpcrdma::reply exchange(rpcrdma::message request) {
    auto [failed, answer] = try_exchange(std::move(request));
    INFO(failed.detail());
    REQUIRE_FALSE(failed);
    return std::move(answer);
  }
  template <class Results>
  std::shared_ptr<Results> exchange(rpcrdma::message request, xdr_routine<Results> routine) {
    const rpcrdma::reply answer = exchange(std::move(request));
    REQUIRE(answer.header().succeeded());
    auto results = std::make_shared<decoded<Results>>(routine);
    decoder source(answer.results());
    REQUIRE(source.decode(*results));
    REQUIRE(source.remaining() == 0);
    return {results, &**results};
  }
  template <class Arguments, class Results>
  std::shared_ptr<Results> call(std::uint32_t procedure, xdr_routine<Arguments> encoder,
                                const Arguments& arguments, xdr_routine<Results> routine) {
    rpcrdma::message request = start_call(procedure);
    encode(request, encoder, arguments);
    return exchange(std::move(request), routine);
  }

  file_handle find(const fs::path& inside) {
    file_handle at = root;
    for (const fs::path& name : inside)
      at = copy_of(NFS_OK(LOOKUP, in(at, name))->object);
    return at;
  }
  nfsstat3 probe(const file_handle& file) { return NFS(GETATTR, fh(file))->status; }
  std::string read(const file_handle& file) {
    const auto got = NFS_OK(READ, fh(file), 0, 1U << 20U);
    return {got->data.data_val, got->data.data_len};
  }
  std::shared_ptr<WRITE3res> write(const file_handle& file, const std::string& bytes,
                                   offset3 offset = 0, stable_how stable = UNSTABLE) {
    const auto count = static_cast<count3>(bytes.size());
    return NFS(WRITE, fh(file), offset, count, stable, {count, text(bytes.data())});
  }

  file_handle root;
  rpcrdma::wire::auth_flavor flavor = rpcrdma::wire::auth_flavor::sys;
  std::vector<std::byte> credential;

private:
  rpcrdma::url server_;
  std::string source_;
  rpcrdma::context context_;
  rpcrdma::engine engine_{context_};
  std::optional<rpcrdma::client> client_;
};

/// A server that does not squash root, and its client.
class mounted : public served_folder, public nfs_client {
public:
  explicit mounted(command with = {"--threads", "2", "--no-root-squash"})
      : served_folder(std::move(with)),
        nfs_client(address, mount_export(address, top, mount_port)) {}

  file_handle make(const std::string& name, std::string_view content, mode_t mode = 0644) {
    write_file(path(name), content);
    fs::permissions(path(name), static_cast<fs::perms>(mode));
    return find(name);
  }
};

class mounted_with_defaults : public mounted {
public:
  mounted_with_defaults() : mounted(command()) {}
};

/// Empties a directory as `rm -r` does: it lists a page, removes what is on it, and lists on.
inline void check_removing_while_listing(nfs_client& client, const file_handle& directory,
                                         unsigned file_count) {
  unsigned removed = 0;
  cookie3 cookie = 0;
  for (bool at_end = false; !at_end;) {
    const auto page = client.NFS(READDIR, fh(directory), cookie, {}, 512);
    REQUIRE(page->status == NFS3_OK);
    const dirlist3& list = page->READDIR3res_u.resok.reply;
    for (const entry3* entry = list.entries; entry != nullptr; entry = entry->nextentry) {
      cookie = entry->cookie;
      removed += client.NFS(REMOVE, in(directory, entry->name))->status == NFS3_OK ? 1U : 0U;
    }
    at_end = list.eof != 0;
  }
  CHECK(removed == file_count);
}

/// The handle that version 0.1 gave for a file, worked out as that version did.
inline file_handle handle_of_version_0_1(const std::string& top, const std::string& path) {
  struct {
    unsigned length = MAX_HANDLE_SZ;
    int type = 0;
    std::array<unsigned char, MAX_HANDLE_SZ> bytes{};
  } native;
  const auto ask = [&](int flags) {
    int mount = 0;
    return ::name_to_handle_at(AT_FDCWD, path.c_str(), reinterpret_cast<::file_handle*>(&native),
                               &mount, flags) == 0;
  };
  struct statx more{};
  REQUIRE(::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &more) == 0);
  std::uint64_t generation =
      (static_cast<std::uint64_t>(more.stx_btime.tv_sec) << 32U) | more.stx_btime.tv_nsec;
  if (ask(0) || ask(0x200)) {
    generation = 0xcbf29ce484222325;
    for (const unsigned char byte : std::span(native.bytes).first(native.length))
      generation = (generation ^ byte) * 0x100000001b3;
  }
  const struct stat status = status_of(path);
  rpcrdma::message fields;
  fields.append_u32(0x52524401);
  fields.append_u64(status.st_dev == status_of(top).st_dev ? 0 : status.st_dev);
  fields.append_u64(status.st_ino);
  fields.append_u64(generation);
  file_handle handle(fields.size(), '\0');
  fields.copy_to(0, std::as_writable_bytes(std::span(handle)));
  return handle;
}

/// Reports a skip if it returns false.
inline bool is_root() {
  if (::geteuid() != 0)
    skip("only root can act for other users");
  return ::geteuid() == 0;
}

/// Gives a file an ACL with one named user, in the format of Linux's posix_acl_xattr.h. The
/// permissions are octal digits, as in a mode.
inline void set_acl(const std::string& path, unsigned owner, uid_t user, unsigned named,
                    unsigned group, unsigned other, const char* kind = "system.posix_acl_access") {
  const auto entry = [](unsigned tag, unsigned allowed, std::uint32_t id = ~0U) {
    return posix_acl_xattr_entry{htole16(static_cast<std::uint16_t>(tag)),
                                 htole16(static_cast<std::uint16_t>(allowed)), htole32(id)};
  };
  const struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, 5> entries;
  } acl{{htole32(POSIX_ACL_XATTR_VERSION)},
        {entry(ACL_USER_OBJ, owner), entry(ACL_USER, named, user), entry(ACL_GROUP_OBJ, group),
         entry(ACL_MASK, named | group), entry(ACL_OTHER, other)}};
  REQUIRE(::setxattr(path.c_str(), kind, &acl, sizeof acl, 0) == 0);
}

} // namespace nfs3::test
