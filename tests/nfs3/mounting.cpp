// SPDX-License-Identifier: BSD-3-Clause
#include "harness.hpp"
#include "posix/descriptor.hpp"

#include <sys/wait.h>

namespace nfs3::test {
namespace {

rpcrdma::posix::descriptor connect_and_send(std::uint16_t port, std::string_view bytes) {
  const rpcrdma::endpoint peer =
      rpcrdma::url("127.0.0.1:" + std::to_string(port)).resolve().front();
  rpcrdma::posix::descriptor made(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{10, 0};
  ::setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  REQUIRE(::connect(made.get(), peer.data(), peer.size()) == 0);
  REQUIRE(::write(made.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return made;
}

} // namespace

TEST_CASE_METHOD(mounted, "MOUNT gives the export and its folders, and nothing else") {
  fs::create_directory(path("folder"));
  fs::create_symlink("../outside", path("link"));
  fs::create_directory(top + "2");
  CHECK(mount_export(address, top + "//", mount_port) == root);
  CHECK(mount_export(address, path("folder"), mount_port) == find("folder"));
  for (const std::string& refused : {folder.path(), top + "2", path("../outside"), path("link"),
                                     path("missing"), std::string("export")})
    CHECK_THROWS_AS(mount_export(address, refused, mount_port), std::runtime_error);

  const mount_point above = mount_above(address + path("folder/x/y"), mount_port);
  CHECK(above.path == path("folder"));
  CHECK(above.below == std::vector<std::string>{"x", "y"});
}

TEST_CASE_METHOD(mounted, "MOUNT clients that stall or send too much hold up no other") {
  std::vector<rpcrdma::posix::descriptor> stalled(300);
  for (rpcrdma::posix::descriptor& each : stalled)
    each = connect_and_send(mount_port, "\x80");
  char byte = 0;
  CHECK(::read(connect_and_send(mount_port, "\xff\xff\xff\xff").get(), &byte, 1) == 0);
  CHECK(mount_export(address, top, mount_port) == root);
  CHECK(server->stop().status == 0);
}

TEST_CASE_METHOD(mounted, "a local peer that has closed its socket cannot pass for another host") {
  rpcrdma::message mount(
      rpcrdma::wire::call_header{.xid = 1, .program = 100005, .version = 3, .procedure = 1});
  char* wanted = top.data();
  encode(mount, xdr_nfspath3, wanted);
  std::string record(4 + mount.size(), '\0');
  const auto bytes = std::as_writable_bytes(std::span(record));
  rpcrdma::wire::store32(bytes.data(), (1U << 31U) | static_cast<std::uint32_t>(mount.size()));
  mount.copy_to(0, bytes.subspan(4));

  for (const bool closes : {false, true}) {
    siginfo_t stopped{};
    REQUIRE(::kill(server->id(), SIGSTOP) == 0);
    REQUIRE(::waitid(P_PID, static_cast<id_t>(server->id()), &stopped, WSTOPPED) == 0);
    const rpcrdma::posix::descriptor socket = connect_and_send(mount_port, record);
    if (closes)
      ::shutdown(socket.get(), SHUT_WR);
    REQUIRE(::kill(server->id(), SIGCONT) == 0);
    std::array<std::byte, 32> reply{}; // The record mark, the RPC header and the status.
    REQUIRE(::recv(socket.get(), reply.data(), reply.size(), MSG_WAITALL) == 32);
    CHECK(rpcrdma::wire::load32(&reply[28]) == (closes ? 13 : 0));
  }
}

TEST_CASE("only the hosts in --allow are served, and beyond loopback it has to be given") {
  served_folder served({"--allow", "127.0.0.2"});
  CHECK_THROWS(mount_export(served.address, served.top, served.mount_port));
  CHECK(run({"rpcrdma", "ping", "-c", "1", served.address}).status == 1);
  CHECK(run({"rpcrdma", "ping", "-c", "1", "--source", "127.0.0.2", served.address}).status == 0);
  CHECK_THAT(served.server->stop().err, Catch::Contains("refused: not in --allow"));

  const outcome open =
      run({"nfs3_server", "--export", served.top, "--listen", "iwarp://0.0.0.0:0"});
  CHECK(open.status == 2);
  CHECK_THAT(open.err, Catch::Contains("--allow must say who may connect"));
}

TEST_CASE("tcp:// is served beside RDMA, from reserved ports alone unless --insecure") {
  const bool insecure = GENERATE(false, true);
  command flags{"--no-root-squash", "--listen", "tcp://127.0.0.1:0"};
  if (insecure)
    flags.emplace_back("--insecure");
  mounted served(flags);
  const std::string on_tcp = served.server->wait_for_line("listening on ");
  write_file(served.path("file"), noise(300001));
  const file_handle file = served.find("file");

  nfs_client client(on_tcp, served.root);
  CHECK(client.exchange(client.start_call(NFSPROC3_NULL)).header().succeeded());
  const auto read = client.NFS(READ, fh(file), 0, 400000);
  REQUIRE(read->status == (insecure ? NFS3_OK : NFS3ERR_PERM));
  if (insecure) {
    const auto& data = read->READ3res_u.resok.data;
    CHECK((std::string_view(data.data_val, data.data_len) == noise(300001)));
  } else {
    CHECK_THAT(served.server->stop().err, Catch::Contains("there is no --insecure"));
  }
}

TEST_CASE("a server at --max-connections says that it is full") {
  mounted only({"--max-connections", "1"});
  CHECK(only.probe(only.root) == NFS3_OK);
  const outcome second = run({"rpcrdma", "doctor", only.address});
  CHECK(second.status == 1);
  CHECK_THAT(second.out, Catch::Contains("full"));
}

TEST_CASE("the server explains itself, and what keeps it from starting") {
  CHECK(run({"nfs3_server", "--help"}).out.find("with root squashed") != std::string::npos);
  const served_folder first;
  CHECK(run({"nfs3_server", "--export", first.path("none"), "--listen", "iwarp://127.0.0.1:0"})
            .status == 2);
  const outcome second =
      run({"nfs3_server", "--export", first.top, "--listen", "iwarp://127.0.0.1:0", "--mount-port",
           std::to_string(first.mount_port)});
  CHECK(second.status == 1);
  CHECK(second.out.empty());
  const std::string in_use = "port " + std::to_string(first.mount_port) + " in use: ";
  CHECK(second.err.find(in_use) != std::string::npos);
}

} // namespace nfs3::test
