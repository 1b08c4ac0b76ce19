// SPDX-License-Identifier: BSD-3-Clause
// Calls to Ganesha over iwarp://. tests/lab/cases/ganesha.sh has the kernel's client.

#include "harness.hpp"
#include "posix/descriptor.hpp"

#include <sys/fanotify.h>

namespace nfs3::test {
namespace {

std::ptrdiff_t open_descriptors(pid_t id) {
  return std::distance(fs::directory_iterator(fmt::format("/proc/{}/fd", id)), {});
}

/// Whether Ganesha answers a GETATTR of its export from this local address.
bool is_admitted(const file_handle& root, const std::string& source) {
  nfs_client client(ganesha_url, root, source);
  rpcrdma::message request = client.start_call(NFSPROC3_GETATTR);
  encode(request, xdr_nfs_fh3, fh(root));
  return client.exchange(std::move(request)).header().succeeded();
}

/// Opens of the file wait until the result is closed. Reports a skip if that is empty.
rpcrdma::posix::descriptor hold_up_opens(const std::string& path) {
  rpcrdma::posix::descriptor gate(::fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY));
  if (gate)
    REQUIRE(::fanotify_mark(gate.get(), FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, path.c_str()) == 0);
  else
    skip("holding up an open needs fanotify and root");
  return gate;
}

/// Ganesha's results of READ and READDIRPLUS are in buffers that only the transport frees.
void send_mixed_calls(nfs_client& client, const file_handle& file, std::span<bool> is_answered) {
  static const std::string content = noise(50'000);
  for (std::size_t index = 0; index < is_answered.size(); ++index) {
    const std::uint32_t procedure =
        std::array<std::uint32_t, 3>{NFSPROC3_READ, NFSPROC3_WRITE, NFSPROC3_READDIRPLUS}.at(index %
                                                                                             3);
    rpcrdma::message request = client.start_call(procedure);
    if (procedure == NFSPROC3_READ)
      encode(request, xdr_READ3args, {fh(file), 0, 50'000});
    else if (procedure == NFSPROC3_WRITE)
      encode(request, xdr_WRITE3args,
             {fh(file), 0, 50'000, UNSTABLE, {50'000, text(content.data())}});
    else
      encode(request, xdr_READDIRPLUS3args, {fh(client.root), 0, {}, 50'000, 50'000});
    is_answered[index] = false;
    client.send(std::move(request), is_answered[index]);
  }
}

} // namespace

TEST_CASE("Ganesha reads and writes every length, and the library copies none of it") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  nfs_client client(ganesha_url, ganesha::root());
  for (const std::size_t size : {0U, 1U, 2U, 3U, 4U, 4093U, 4096U, 65'537U, 65'539U, 1U << 20U}) {
    CAPTURE(size);
    const std::string name = std::to_string(size);
    write_file(ganesha::path(name), "");
    const file_handle file = client.find(name);
    const std::string content = noise(size);
    CHECK(client.write(file, content)->status == NFS3_OK);
    CHECK((read_file(ganesha::path(name)) == content));
    CHECK((client.read(file) == content));
    if (size < 100) // So short a READ has no Write chunk, and its round-up is in the reply.
      CHECK(client.NFS(READ, fh(file), 0, 100)->READ3res_u.resok.data.data_len == size);
  }
  server.stop();
  CHECK(ganesha::counter("read_chunk_bytes") > 1U << 20U);
  CHECK(ganesha::counter("write_chunk_bytes") > 1U << 20U);
  CHECK(ganesha::counter("bytes_staged") == 0);
}

TEST_CASE("Ganesha gives a REMOVE that is repeated after a reconnect its first answer") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  nfs_client client(ganesha_url, ganesha::root());
  write_file(ganesha::path("file"), "");
  rpcrdma::message removal = client.start_call(NFSPROC3_REMOVE);
  encode(removal, xdr_REMOVE3args, {in(client.root, "file")});
  CHECK(client.exchange(removal, xdr_REMOVE3res)->status == NFS3_OK);
  client.reconnect();
  CHECK(client.exchange(removal, xdr_REMOVE3res)->status == NFS3_OK);
  CHECK(client.NFS(REMOVE, in(client.root, "file"))->status == NFS3ERR_NOENT);
  server.stop();
  CHECK(ganesha::counter("connections_opened") == 2);
}

TEST_CASE("Ganesha's own rules decide who gets in") {
  if (!can_run_ganesha())
    return;
  ganesha server(R"(Access_Type = None;
    CLIENT { Clients = 127.0.0.1; Access_Type = RW; Squash = Root; Anonymous_uid = 4321; }
    CLIENT { Clients = 127.0.0.2; Access_Type = RW; PrivilegedPort = true; })");
  const file_handle root = ganesha::root();
  CHECK(is_admitted(root, "127.0.0.1"));
  CHECK_FALSE(is_admitted(root, "127.0.0.2"));
  CHECK(is_admitted(root, "127.0.0.2:700"));
  CHECK_FALSE(is_admitted(root, "127.0.0.3"));

  nfs_client client(ganesha_url, root);
  REQUIRE(client.NFS(MKDIR, in(root, "by root"), {})->status == NFS3_OK);
  CHECK(status_of(ganesha::path("by root")).st_uid == 4321);
  server.stop();
}

TEST_CASE("a slow file holds up only its own calls to Ganesha") {
  if (!can_run_ganesha())
    return;
  ganesha server("Access_Type = RW; Squash = None;", {"--listen", ganesha_url, "--threads", "1"});
  bool is_answered = false;
  nfs_client client(ganesha_url, ganesha::root());
  write_file(ganesha::path("slow"), "");
  write_file(ganesha::path("quick"), "content");
  const file_handle slow = client.find("slow");
  rpcrdma::posix::descriptor gate = hold_up_opens(ganesha::path("slow"));
  if (!gate)
    return;

  rpcrdma::message request = client.start_call(NFSPROC3_WRITE);
  encode(request, xdr_WRITE3args, {fh(slow), 0, 1, UNSTABLE, {1, text("x")}});
  client.send(std::move(request), is_answered);
  for (int each = 0; each < 50; ++each)
    CHECK(client.read(client.find("quick")) == "content");
  CHECK_FALSE(is_answered);
  gate = {};
  CHECK(soon([&] { return client.probe(client.root) == NFS3_OK && is_answered; }));
  server.stop();
}

TEST_CASE("Ganesha passes the conformance suite") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  const outcome result =
      run({"rpcrdma", "conform", "server", ganesha_url, "--export", ganesha::top},
          std::chrono::minutes(2));
  INFO(result.out << result.err);
  CHECK(result.status == 0);
  CHECK_THAT(result.out, Catch::Contains(" 0 failed"));
  server.stop();
}

TEST_CASE("1,000 connections that close with calls in Ganesha leave nothing behind") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  std::array<bool, 12> is_answered{};
  nfs_client client(ganesha_url, ganesha::root());
  write_file(ganesha::path("file"), "");
  const file_handle file = client.find("file");
  REQUIRE(client.write(file, noise(50'000))->status == NFS3_OK);
  const std::ptrdiff_t descriptors = open_descriptors(server.id());

  for (std::size_t round = 0; round < 1000; ++round) {
    client.reconnect();
    REQUIRE(client.probe(file) == NFS3_OK); // Its reply grants the credits for the rest.
    send_mixed_calls(client, file, is_answered);
    client.wait_until(is_answered.at(round % 3));
  }
  client.reconnect();
  REQUIRE(client.probe(file) == NFS3_OK);
  // A transport has two descriptors. Ganesha may keep the file open once or twice.
  CHECK(soon([&] { return open_descriptors(server.id()) <= descriptors + 2; }));
  server.stop();
  CHECK(ganesha::counter("calls_received") > ganesha::counter("replies_sent"));
  CHECK(ganesha::counter("memory_in_use_bytes") == 0);
}

TEST_CASE("Ganesha ends cleanly with calls in progress") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  std::array<bool, 30> is_answered{};
  nfs_client client(ganesha_url, ganesha::root());
  write_file(ganesha::path("file"), noise(50'000));
  const file_handle file = client.find("file");
  rpcrdma::posix::descriptor gate = hold_up_opens(ganesha::path("file"));
  if (!gate)
    return;
  send_mixed_calls(client, file, is_answered);
  client.exchange(client.start_call(NFSPROC3_NULL));
  ::kill(server.id(), SIGTERM);
  REQUIRE(soon([] { return run({"rpcrdma", "ping", ganesha_url}).status != 0; }));
  gate = {};
  server.stop();
  CHECK(ganesha::counter("calls_received") > ganesha::counter("replies_sent"));
}

} // namespace nfs3::test
