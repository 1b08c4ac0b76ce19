// SPDX-License-Identifier: BSD-3-Clause
// `rpcrdma ganesha`, and the module's start, reload and end.

#include "harness.hpp"

namespace nfs3::test {
namespace {

outcome launch(const command& arguments) {
  command words = launcher();
  words.insert(words.end(), arguments.begin(), arguments.end());
  return run(words);
}

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at)
    ++count;
  return count;
}

} // namespace

TEST_CASE("rpcrdma ganesha refuses a bad command line by name") {
  const auto [arguments, status, words] = GENERATE(table<command, int, const char*>({
      {{"--", "true"}, 2, "--listen is required"},
      {{"--listen", "rdma://0.0.0.0"}, 2, "command is required"},
      {{"--listen", "tcp://0.0.0.0", "--", "true"}, 2, "takes rdma:// or iwarp://"},
      {{"--listen", ganesha_url, "--credits", "1", "--", "true"}, 2, "--credits"},
      {{"--listen", ganesha_url, "--", "/no/such/program"}, 1, "cannot run /no/such/program"},
  }));
  const outcome result = launch(arguments);
  CHECK(result.status == status);
  CHECK_THAT(result.err, Catch::Contains(words));
}

TEST_CASE("the module leaves alone a Ganesha whose libntirpc it does not know") {
  const outcome result =
      launch({"--listen", ganesha_url, "--", RPCRDMA_TEST_BIN_DIR "/other_ganesha"});
  INFO(result.err);
  CHECK(result.status == 0);
  CHECK_THAT(result.out, Catch::Matches("no RDMA, and TCP goes on: this module was built for "
                                        "libntirpc [0-9.]+, and Ganesha has another\n"));
}

TEST_CASE("Ganesha says where it listens, is in rpcbind, and leaves it at the end") {
  if (!can_run_ganesha())
    return;
  ganesha server("Access_Type = RW;",
                 {"--listen", "iwarp://127.0.0.1", "--listen=iwarp://[::1]:20149", "--memory",
                  "64 MiB", "--credits", "7", "--crc"});
  REQUIRE(ganesha::logs("RDMA is listening on iwarp://[::1]:20149"));
  CHECK(occurrences(ganesha::log(), "RDMA is listening on iwarp://127.0.0.1:20049") == 1);
  CHECK_THAT(run({"rpcrdma", "ping", "iwarp://[::1]:20149"}).out,
             Catch::Contains("credits              7"));

  std::string entries = run({"/usr/sbin/rpcinfo"}).out;
  std::erase(entries, ' ');
  for (const char* entry : {"1000033rdma127.0.0.1.78.81", "1000034rdma127.0.0.1.78.81",
                            "1000033rdma6::1.78.181", "1000034rdma6::1.78.181"})
    CHECK_THAT(entries, Catch::Contains(entry));
  server.stop();
  CHECK_THAT(run({"/usr/sbin/rpcinfo"}).out, !Catch::Contains("rdma"));
}

TEST_CASE("Ganesha goes on serving TCP where there is no device") {
  if (!can_run_ganesha())
    return;
  ganesha server("Access_Type = RW;", {"--listen", "rdma://192.0.2.1"});
  CHECK(ganesha::logs("no RDMA on rdma://192.0.2.1:20049, and TCP goes on: "));
  CHECK(occurrences(ganesha::log(), "librpcrdma") == 1);
  CHECK(run({"/usr/sbin/rpcinfo", "-t", "127.0.0.1", "100003", "3"}).status == 0);
  server.stop();
}

TEST_CASE("a reload of Ganesha keeps connections, and its new rules hold on them") {
  if (!can_run_ganesha())
    return;
  ganesha server;
  nfs_client client(ganesha_url, ganesha::root());
  CHECK(client.NFS(MKDIR, in(client.root, "before"), {})->status == NFS3_OK);
  ganesha::configure("Access_Type = RO;");
  ::kill(server.id(), SIGHUP);
  CHECK(soon(
      [&] { return client.NFS(MKDIR, in(client.root, "before"), {})->status == NFS3ERR_ROFS; }));
  server.stop();
  CHECK(ganesha::counter("connections_opened") == 1);
}

} // namespace nfs3::test
