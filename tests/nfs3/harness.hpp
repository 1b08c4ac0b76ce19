// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A running nfs3_server, and a client that decodes its replies with rpcgen's routines.

#include "protocol/mount_client.hpp"
#include "protocol/xdr_message.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <nfs3.h>
#include <rpcrdma/nfs.hpp>
#include <rpcrdma/rpcrdma.hpp>

#include <sys/stat.h>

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
  explicit served_folder(command flags = {}) : flags_(std::move(flags)) {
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
    words.insert(words.end(), flags_.begin(), flags_.end());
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

private:
  command flags_;
};

class mounted : public served_folder {
public:
  mounted() : served_folder({"--threads", "2"}) {
    reconnect();
    act_as(::geteuid(), ::getegid());
  }

  void reconnect() {
    rpcrdma::client_options options;
    options.transport.binding = rpcrdma::nfs_binding();
    client_.emplace(engine_, address, options);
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
  rpcrdma::reply exchange(rpcrdma::message request) {
    std::optional<rpcrdma::error> failed;
    rpcrdma::reply answer;
    client_->call(std::move(request), {.timeout = std::chrono::seconds(20), .repeatable = true},
                  [&](const rpcrdma::error& cause, rpcrdma::reply got) {
                    failed = cause;
                    answer = std::move(got);
                  });
    while (!failed)
      engine_.run_once();
    INFO(failed->detail());
    REQUIRE_FALSE(*failed);
    return answer;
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
  file_handle make(const std::string& name, std::string_view content, mode_t mode = 0644) {
    write_file(path(name), content);
    fs::permissions(path(name), static_cast<fs::perms>(mode));
    return find(name);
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

  file_handle root = mount_export(address, top, mount_port);
  rpcrdma::wire::auth_flavor flavor = rpcrdma::wire::auth_flavor::sys;
  std::vector<std::byte> credential;

private:
  rpcrdma::context context_;
  rpcrdma::engine engine_{context_};
  std::optional<rpcrdma::client> client_;
};

} // namespace nfs3::test
