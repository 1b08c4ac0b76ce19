// SPDX-License-Identifier: BSD-3-Clause
// Every numeric flag that a program's --help lists, at zero, at its largest, and beyond. The
// program then works, or exits with 2 and names the flag.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <rpcrdma/address.hpp>

#include <filesystem>
#include <functional>
#include <regex>
#include <set>

using namespace rpcrdma;

namespace {

/// Runs a program with one more argument. If it is a server, it must answer a call.
using trial = std::function<test::outcome(const test::command&)>;

std::vector<std::string> numeric_flags(test::command program) {
  program.emplace_back("--help");
  const std::string help = test::run(program).out;
  const std::regex flag(R"((--[a-z-]+)[ =](N|UINT|INT|NUMBER|FLOAT|SIZE|SECONDS|PORT)\b)");
  std::vector<std::string> flags;
  for (std::sregex_iterator at(help.begin(), help.end(), flag), end; at != end; ++at)
    flags.push_back(at->str(1));
  return flags;
}

/// `usual` are the flags that the program otherwise gets, each as --name=value.
void sweep(const test::command& program, const test::command& usual, const trial& attempt) {
  // At their largest, these would keep the machine busy for too long.
  const std::set<std::string> costly{"--count",   "--seconds",     "--warm-up", "--rounds",
                                     "--threads", "--connections", "--idle"};
  const std::vector<std::string> flags = numeric_flags(program);
  REQUIRE(flags.size() >= 4);
  for (const std::string& flag : flags) {
    const auto words_with = [&](const std::string& value) {
      test::command words = program;
      for (const std::string& other : usual)
        if (!other.starts_with(flag + '='))
          words.push_back(other);
      words.insert(words.end(), {flag, value});
      return words;
    };
    const auto check_refusal = [&](const test::outcome& result) {
      CHECK(result.status == 2);
      CHECK(result.err.find(flag) != std::string::npos);
    };

    std::string largest;
    for (const char* value : {"-1", "nan", "inf", "1e400", "18446744073709551615"}) {
      const test::outcome result = test::run(words_with(value));
      CAPTURE(program, flag, value, result.err);
      check_refusal(result);
      if (std::smatch range; std::regex_search(result.err, range, std::regex(R"( to (\S+) \()")))
        largest = range.str(1);
    }
    CAPTURE(program, flag);
    REQUIRE_FALSE(largest.empty());

    for (const std::string& value : {std::string("0"), largest}) {
      // No MOUNT service has the highest port.
      if (value == largest && (costly.contains(flag) || flag == "--mount-port"))
        continue;
      const test::outcome result = attempt(words_with(value));
      CAPTURE(value, result.err);
      if (result.status != 0 && result.err.find("has no RPC program " + value) == std::string::npos)
        check_refusal(result);
    }
  }
}

test::outcome run_client(const test::command& words) { return test::run(words); }

trial run_server(const std::string& operation) {
  return [operation](const test::command& words) {
    test::process server(words);
    std::string address;
    try {
      address = server.wait_for_line("listening on ");
    } catch (const std::runtime_error&) {
      return server.wait();
    }
    const test::outcome client = test::run({"rpcrdma-bench", "run", address, "--op", operation,
                                            "--size=1k", "--seconds=0.001", "--warm-up=0"});
    CAPTURE(words, client.err);
    CHECK(client.status == 0);
    return server.stop();
  };
}

} // namespace

TEST_CASE("every numeric flag of ping, the gateway and the benchmark works or is refused by name") {
  const test::server_process rdma(
      {"rpcrdma-bench", "serve", "--listen=iwarp://127.0.0.1:0", "--max-payload=16MiB"});
  const test::server_process tcp({"rpcrdma-bench", "serve", "--listen=tcp://127.0.0.1:0"});
  const test::command briefly{"--seconds=0.001", "--warm-up=0"};

  sweep({"rpcrdma", "ping", rdma.url()}, {}, run_client);
  sweep({"rpcrdma", "gateway"}, {"--listen=iwarp://127.0.0.1:0", "--to=" + tcp.url()},
        run_server("read"));
  sweep({"rpcrdma", "gateway"}, {"--listen=tcp://127.0.0.1:0", "--to=" + rdma.url(), "--insecure"},
        run_server("read"));
  sweep({"rpcrdma-bench", "serve"}, {"--listen=iwarp://127.0.0.1:0"}, run_server("read"));
  sweep({"rpcrdma-bench", "run", rdma.url(), "--op=read"}, briefly, run_client);
  sweep({"rpcrdma-bench", "compare", "--op=read", "--only=library", "--sleep"},
        {briefly[0], briefly[1], "--rounds=1", "--size=4k", "--depth=1"}, run_client);
}

TEST_CASE("every numeric flag of the NFSv3 programs, doctor and conform works or is refused") {
  const test::temporary_directory folder;
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  test::write_file(folder / "file", std::string(5000, 'x'));
  std::filesystem::permissions(folder / "file", std::filesystem::perms::all);
  const test::command serving{"--listen=iwarp://127.0.0.1:0", "--mount-port=0"};
  test::server_process server({"nfs3_server", "--export", folder.path(), serving[0], serving[1]});
  const url mount(server.wait_for_line("mount service on "));
  const std::string mount_port = "--mount-port=" + std::to_string(mount.port);

  sweep({"nfs3_server", "--export", folder.path()}, serving, run_server("null"));
  sweep({"nfs3_cp", server.url() + (folder / "file"), "/dev/null"}, {mount_port}, run_client);
  sweep({"rpcrdma", "doctor", server.url()}, {}, run_client);
  sweep({"rpcrdma", "conform", "server", server.url(), "--only=5531.xid"}, {}, run_client);
  sweep({"rpcrdma", "conform", "client", "--list"}, serving, run_client);
}
