// SPDX-License-Identifier: BSD-3-Clause
#include "harness.hpp"
#include "protocol/unique_fd.hpp"

namespace nfs3::test {
namespace {

unique_fd connect_and_send(std::uint16_t port, std::string_view bytes) {
  const rpcrdma::endpoint peer =
      rpcrdma::url("127.0.0.1:" + std::to_string(port)).resolve().front();
  unique_fd made(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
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
  std::vector<unique_fd> stalled(300);
  for (unique_fd& each : stalled)
    each = connect_and_send(mount_port, "\x80");
  char byte = 0;
  CHECK(::read(connect_and_send(mount_port, "\xff\xff\xff\xff").get(), &byte, 1) == 0);
  CHECK(mount_export(address, top, mount_port) == root);
  CHECK(server->stop().status == 0);
}

TEST_CASE("the server explains itself, and what keeps it from starting") {
  CHECK(run({"nfs3_server", "--help"}).out.find("trusts its clients' credentials") !=
        std::string::npos);
  const served_folder first;
  CHECK(run({"nfs3_server", "--export", first.path("none"), "--listen", "iwarp://127.0.0.1:0"})
            .status == 2);
  const outcome second =
      run({"nfs3_server", "--export", first.top, "--listen", "iwarp://127.0.0.1:0", "--mount-port",
           std::to_string(first.mount_port)});
  CHECK(second.status == 1);
  CHECK(second.out.empty());
  const std::string in_use =
      "port " + std::to_string(first.mount_port) + " in use: find its holder";
  CHECK(second.err.find(in_use) != std::string::npos);
}

} // namespace nfs3::test
