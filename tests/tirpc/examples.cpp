// SPDX-License-Identifier: BSD-3-Clause
// The rpcgen and C examples, and the manual's snippets of them.
#include "support/catch.hpp"
#include "support/process.hpp"

#include <random>
#include <sstream>

namespace example_test {
namespace {

using namespace rpcrdma::test;

void check_reverses(const std::string& client, const std::string& url,
                    unsigned longest = UINT_MAX) {
  const temporary_directory folder;
  for (const unsigned length : {0U, 1U, 3U, 4021U, 4096U, 8193U, 65536U, 1048575U, 1048576U}) {
    if (length > longest)
      break;
    std::minstd_rand next(length);
    std::string bytes(length, 0);
    for (char& each : bytes)
      each = static_cast<char>(next());
    write_file(folder / "input", bytes);

    const outcome result = run({client, url, folder / "input"});
    INFO(client << " " << url << ", " << length << " bytes: " << result.err);
    CHECK(result.status == 0);
    CHECK((result.out == std::string(bytes.rbegin(), bytes.rend())));
  }
}

std::vector<std::string> lines_of(const std::string& path) {
  std::istringstream text(read_file(RPCRDMA_SOURCE_DIR "/" + path));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);)
    lines.push_back(line.erase(0, line.find_first_not_of(' ')));
  return lines;
}

long marked_lines(const std::string& path) {
  return std::ranges::count_if(
      lines_of(path), [](const std::string& line) { return line.ends_with("/* RDMA */"); });
}

} // namespace

TEST_CASE("examples: rpcgen gives the same results on TCP and RDMA, from 0 bytes to 1 MiB") {
  server_process server({"rpcgen_server", "tcp://127.0.0.1:0", "iwarp://127.0.0.1:0"});
  check_reverses("rpcgen_client", server.url());
  check_reverses("rpcgen_client", server.wait_for_line("listening on "));
}

// tests/packaging/run builds and runs both without those lines and without this library.
TEST_CASE("examples: rpcgen gains RDMA in few lines") {
  CHECK(marked_lines("examples/rpcgen/server.c") == 7);
  CHECK(marked_lines("examples/rpcgen/client.c") == 3);
}

TEST_CASE("examples: the C server serves both clients, and stops cleanly") {
  server_process server({"c_server", "iwarp://127.0.0.1:0"});
  check_reverses("c_client", server.url());
  check_reverses("rpcgen_client", server.url());
  const outcome end = server.stop();
  CHECK(end.status == 0);
  CHECK(end.err == "");
}

// On tcp://, the rpcgen programs use libtirpc alone, and the C programs this library.
TEST_CASE("examples: tcp:// works with libtirpc both ways, also with records cut at every byte") {
  const auto [serving, calling] = GENERATE(table<std::string, std::string>(
      {{"c_server", "rpcgen_client"}, {"rpcgen_server", "c_client"}}));
  const server_process server({serving, "tcp://127.0.0.1:0"});
  check_reverses(calling, server.url());
  const server_process cutter({"cut_records", "tcp://127.0.0.1:0", server.url()});
  check_reverses(calling, cutter.url(), 4096);
}

TEST_CASE("examples: the adapter leaves tcp:// to libtirpc") {
  CHECK(rpcrdma_svc_create("tcp://127.0.0.1:0", nullptr) == nullptr);
  CHECK_THAT(rpcrdma_last_error()->detail, Catch::Contains("libtirpc has handles of its own"));
  CHECK(rpcrdma_clnt_create("tcp://127.0.0.1:1", 1, 1, nullptr) == nullptr);
  CHECK(rpcrdma_last_error()->code == RPCRDMA_ERR_BAD_ADDRESS);
}

// A fence such as "```c examples/c/server.c" names the file that its lines are from.
TEST_CASE("examples: the manual's snippets are lines of compiled examples") {
  const auto page = lines_of("docs/add-rdma.md");
  int snippets = 0;
  for (auto line = page.begin(); line != page.end(); ++line) {
    if (!line->starts_with("```c"))
      continue;
    INFO(*line << "\n" << line[1]);
    REQUIRE(line->find(' ') != std::string::npos);
    const auto source = lines_of(line->substr(line->find(' ') + 1));
    const auto end = std::find(line, page.end(), "```");
    CHECK(std::search(source.begin(), source.end(), line + 1, end) != source.end());
    ++snippets;
  }
  CHECK(snippets > 0);
}

} // namespace example_test
