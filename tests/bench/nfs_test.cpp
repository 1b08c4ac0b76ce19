// SPDX-License-Identifier: BSD-3-Clause
// `rpcrdma-bench nfs` against nfs3_server, and against a proxy that makes it misbehave. The lab
// case bench-nfs has NFSv4.1. Nothing here depends on how fast they are.

#include "nfs_proxy.hpp"
#include "running.hpp"

#include <nfs3.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <set>

namespace rpcrdma::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using rpc_bytes = nfs_proxy::bytes;

class nfs_export {
public:
  explicit nfs_export(const command& flags = {"--no-root-squash"})
      : server(with({"nfs3_server", "--export", folder.path(), "--listen", "iwarp://127.0.0.1:0",
                     "--listen", "tcp://127.0.0.1:0", "--insecure", "--mount-port", "0"},
                    flags)),
        tcp(server.wait_for_line("listening on ") + folder.path()),
        mount_port(std::to_string(url(server.wait_for_line("mount service on ")).port)) {}

  /// The command line, with small defaults for the flags that `flags` lacks.
  [[nodiscard]] command bench(const command& urls, const command& flags) const {
    command words = with(with({"rpcrdma-bench", "nfs", "--mount-port", mount_port}, urls), flags);
    const auto lacks = [&](const char* flag) { return std::ranges::count(flags, flag) == 0; };
    for (const auto& [flag, value] : {std::pair{"--seconds", "0.01"},
                                      {"--warm-up", "0"},
                                      {"--rounds", "1"},
                                      {"--depth", "2"},
                                      {"--size", "8k"}})
      if (lacks(flag))
        words = with(words, {flag, value});
    return lacks("--file") && lacks("--file-size") ? with(words, {"--file-size", "256k"}) : words;
  }
  [[nodiscard]] command bench(const nfs_proxy& proxy, const command& flags) const {
    return bench({proxy.address() + folder.path()}, flags);
  }
  [[nodiscard]] bool is_empty() const { return fs::is_empty(folder.path()); }

  temporary_directory folder;
  server_process server;
  std::string rdma = server.url() + folder.path();
  std::string tcp;
  std::string mount_port;
};

void check_failure(const command& words, int status, const std::string& cause) {
  const outcome done = run(words);
  CHECK(done.status == status);
  CHECK_THAT(done.err, Contains(cause));
  CHECK(done.out.empty());
}

/// Where the offset is in the arguments of READ or WRITE. The count follows it.
std::size_t after_handle(const rpc_bytes& call, std::size_t start) {
  return start + 4 + wire::padded(wire::load32(&call[start]));
}

TEST_CASE("nfs measures every operation on each URL, and leaves nothing behind") {
  const nfs_export served;
  const auto got =
      json_from(served.bench({served.rdma + "/", served.tcp},
                             {"--size", "1,70001", "--file-size", "1000001", "--threads", "2",
                              "--connections", "3", "--rounds", "2", "--check", "--json"}));
  CHECK(got["software_rdma"] == true);
  CHECK(got["settings"]["nfs"] == "3");
  std::string measured;
  for (const auto& workload : got["workloads"]) {
    measured += workload["op"].get<std::string>() + " ";
    CHECK_THAT(workload["verdict"].get<std::string>(),
               Contains("iwarp://") && Contains("tcp://") && Contains("CPU"));
    REQUIRE(workload["contenders"].size() == 2);
    CHECK(workload["contenders"][1]["name"] == served.tcp);
    for (const auto& each : workload["contenders"]) {
      REQUIRE(each["rounds"].size() == 2);
      check_figures(each["rounds"][1], workload["size"]);
    }
  }
  CHECK(measured == "null getattr read read write write ");
  CHECK(served.is_empty());
}

TEST_CASE("nfs sends what its flags say, and its totals are what the server saw") {
  const nfs_export served;
  const bool other_way = GENERATE(false, true);
  std::array<std::uint64_t, NFSPROC3_COMMIT + 1> seen{};
  std::vector<std::uint64_t> offsets;
  std::set<std::uint32_t> stabilities;
  nlohmann::json got;
  {
    const nfs_proxy proxy(served.server.url(),
                          [&](std::uint32_t procedure, const rpc_bytes& call, std::size_t start) {
                            ++seen.at(procedure);
                            if (procedure != NFSPROC3_READ && procedure != NFSPROC3_WRITE)
                              return;
                            const std::byte* range = &call[after_handle(call, start)];
                            if (wire::load32(range + 8) != 8192) // This one fills the file.
                              return;
                            offsets.push_back(wire::load64(range));
                            if (procedure == NFSPROC3_WRITE)
                              stabilities.insert(wire::load32(range + 12));
                          },
                          {});
    got = json_from(served.bench(
        proxy,
        with({"--read-share", "50", "--depth", "1", "--rate", "100", "--seconds", "0.4", "--json"},
             other_way ? command{"--random", "--stable", "--op", "read"}
                       : command{"--op", "read,write"})));
  }
  REQUIRE(got["workloads"].size() == 1);
  CHECK(got["workloads"][0]["op"] == "mixed");
  CHECK(got["workloads"][0]["contenders"][0]["calls"] == offsets.size());
  CHECK(got["totals"].front() == nlohmann::json{{"null", seen[NFSPROC3_NULL]},
                                                {"getattr", seen[NFSPROC3_GETATTR]},
                                                {"read", seen[NFSPROC3_READ]},
                                                {"write", seen[NFSPROC3_WRITE]},
                                                {"commit", seen[NFSPROC3_COMMIT]}});
  CHECK(seen[NFSPROC3_READ] > 0);
  CHECK(seen[NFSPROC3_COMMIT] == (other_way ? 1 : 2));
  CHECK(stabilities == std::set<std::uint32_t>{other_way ? FILE_SYNC : UNSTABLE});
  std::vector<std::uint64_t> in_order;
  while (in_order.size() < offsets.size())
    in_order.push_back(in_order.size() % 32 * 8192);
  CHECK((offsets == in_order) != other_way);
  CHECK(std::ranges::max(offsets) < 256 * 1024);
}

TEST_CASE("nfs --check catches a server that returns one wrong byte") {
  const nfs_export served;
  std::atomic<int> reads = 0;
  const nfs_proxy proxy(served.server.url(), {},
                        [&](std::uint32_t procedure, rpc_bytes& reply, std::size_t) {
                          if (procedure == NFSPROC3_READ && ++reads == 2)
                            reply.back() ^= std::byte{1};
                        });
  const command flags{"--op", "read", "--depth", "1", "--rounds", "2"};
  CHECK(run(served.bench(proxy, flags)).status == 0);
  reads = 0;
  check_failure(served.bench(proxy, with(flags, {"--check"})), 1, "a wrong byte at offset 16383 ");
  CHECK(served.is_empty());
}

TEST_CASE("nfs --check catches a server that damages or misplaces a write") {
  const nfs_export served;
  const bool misplaces = GENERATE(false, true);
  const nfs_proxy proxy(served.server.url(),
                        [&](std::uint32_t procedure, rpc_bytes& call, std::size_t start) {
                          if (procedure != NFSPROC3_WRITE)
                            return;
                          std::byte* range = &call[after_handle(call, start)];
                          if (wire::load64(range) != 8192)
                            return;
                          if (misplaces)
                            wire::store64(range, 1U << 20U);
                          else
                            call.back() ^= std::byte{1};
                        },
                        {});
  check_failure(served.bench(proxy, {"--op", "write", "--check"}), 1,
                misplaces ? "a wrong byte at offset 8192 " : "a wrong byte at offset 16383 ");
  CHECK(served.is_empty());
}

TEST_CASE("nfs keeps to the server's limits, and carries short transfers on") {
  const nfs_export served;
  constexpr std::uint32_t piece = 3000;
  std::atomic<std::uint32_t> longest = 0;
  const nfs_proxy proxy(
      served.server.url(),
      [&](std::uint32_t procedure, rpc_bytes& call, std::size_t start) {
        if (procedure != NFSPROC3_READ && procedure != NFSPROC3_WRITE)
          return;
        const std::size_t count_at = after_handle(call, start) + 8;
        const std::uint32_t count = wire::load32(&call[count_at]);
        longest = std::max(longest.load(), count);
        if (count <= piece)
          return;
        wire::store32(&call[count_at], piece);
        if (procedure == NFSPROC3_WRITE) {
          wire::store32(&call[count_at + 8], piece);
          call.resize(count_at + 12 + piece);
        }
      },
      [](std::uint32_t procedure, rpc_bytes& reply, std::size_t) {
        if (procedure == NFSPROC3_FSINFO) {
          wire::store32(&reply[reply.size() - 48], 8192); // rtmax
          wire::store32(&reply[reply.size() - 36], 4096); // wtmax
        }
      });
  const auto got = json_from(
      served.bench(proxy, {"--op", "read,write", "--size", "64k,1MiB", "--check", "--json"}));
  REQUIRE(got["workloads"].size() == 2);
  CHECK(got["workloads"][0]["size"] == 8192);
  CHECK(got["workloads"][1]["size"] == 4096);
  CHECK(longest == 8192);
  CHECK_THAT(got["notes"].dump(),
             Contains("64 KiB is lowered to 8 KiB, which is the longest READ") &&
                 Contains("1 MiB is lowered to 4 KiB, which is the longest WRITE"));
  CHECK(got["totals"].front()["read"] >=
        3 * got["workloads"][0]["contenders"][0]["calls"].get<int>());
}

TEST_CASE("an NFS error ends the run with its name and likely cause") {
  const nfs_export served;
  const auto [procedure, status, op, words] =
      GENERATE(table<std::uint32_t, std::uint32_t, std::string, std::string>(
          {{NFSPROC3_READ, NFS3ERR_IO, "read",
            "read 8 KiB, depth 2: NFS3ERR_IO (the server's storage"},
           {NFSPROC3_READ, NFS3ERR_JUKEBOX, "read", "NFS3ERR_JUKEBOX (the server is busy"},
           {NFSPROC3_READ, 4242, "read", "NFSv3 error 4242"},
           {NFSPROC3_WRITE, NFS3ERR_NOSPC, "write",
            "(--file-size): NFS3ERR_NOSPC (the server's file system is full"},
           {NFSPROC3_CREATE, NFS3ERR_DQUOT, "write", "NFS3ERR_DQUOT"}}));
  const nfs_proxy proxy(served.server.url(), {},
                        [failing = procedure, why = status](std::uint32_t called, rpc_bytes& reply,
                                                            std::size_t start) {
                          if (called != failing)
                            return;
                          reply.resize(start);
                          reply.resize(start + 12); // No attributes.
                          wire::store32(&reply[start], why);
                        });
  const temporary_directory elsewhere;
  check_failure(served.bench(proxy, {"--op", op, "--report", elsewhere / "report.html"}), 1, words);
  CHECK(served.is_empty());
  CHECK(fs::is_empty(elsewhere.path()));
}

TEST_CASE("nfs removes its files after a signal") {
  const nfs_export served;
  const int signal = GENERATE(SIGINT, SIGTERM);
  const std::uint32_t during =
      GENERATE(as<std::uint32_t>(), NFSPROC3_MKDIR, NFSPROC3_WRITE, NFSPROC3_READ);
  std::atomic<pid_t> victim = 0;
  const nfs_proxy proxy(
      served.server.url(),
      [&, is_done = false](std::uint32_t procedure, rpc_bytes&, std::size_t) mutable {
        if (procedure != during || std::exchange(is_done, true))
          return;
        victim.wait(0);
        ::kill(victim, signal);
      },
      {});
  process bench(served.bench(
      proxy, {"--op", "read", "--seconds", "60", "--threads", "2", "--connections", "2"}));
  victim = bench.id();
  victim.notify_one();
  const outcome done = bench.wait();
  CHECK(done.status == 1);
  CHECK_THAT(done.err, Contains("interrupted"));
  CHECK(served.is_empty());
}

TEST_CASE("nfs --file reads from a read-only export") {
  const nfs_export served({"--no-root-squash", "--read-only"});
  fs::create_directory(served.folder / "below");
  write_file(served.folder / "below/data", std::string(5000, 'x'));
  write_file(served.folder / "empty", "");
  const auto got = json_from(
      served.bench({served.rdma + "/below", served.tcp + "/below/"}, {"--file", "data", "--json"}));
  REQUIRE(got["workloads"].size() == 3);
  CHECK(got["workloads"][2]["size"] == 5000);
  CHECK(got["totals"][served.tcp + "/below/"]["write"] == 0);

  CHECK(run(served.bench({served.rdma}, {"--op", "null,getattr"})).status == 0);
  check_failure(served.bench({served.rdma}, {}), 1,
                "(--file reads an existing file instead): NFS3ERR_ROFS");
  check_failure(served.bench({served.rdma}, {"--file", "absent"}), 1, "absent: NFS3ERR_NOENT");
  check_failure(served.bench({served.rdma}, {"--file", "empty"}), 1, "empty is empty");
  check_failure(served.bench({served.rdma}, {"--file", "below"}), 1, "not a regular file");
  check_failure(served.bench({served.rdma + "/empty"}, {}), 1, "not a directory");
  check_failure(served.bench({served.rdma}, {"--nfs-version", "4.1"}), 1, "refuses NFS version 4");
}

TEST_CASE("nfs says when the credits bound the depth") {
  const nfs_export served({"--no-root-squash", "--credits", "4"});
  const auto got =
      json_from(served.bench({served.rdma}, {"--op", "getattr", "--depth", "4,16", "--json"}));
  CHECK(got["workloads"][0]["notes"].empty());
  CHECK(got["workloads"][1]["contenders"][0]["credit_waits"] > 0);
  CHECK_THAT(got["workloads"][1]["notes"].dump(),
             Contains("4 credits bound the depth, not the network. The server"));
}

TEST_CASE("nfs says when its memory bounds the depth") {
  const nfs_export served;
  const auto got =
      json_from(served.bench({served.rdma}, {"--op", "read", "--size", "1MiB", "--depth", "16",
                                             "--file-size", "1MiB", "--memory", "8MiB", "--json"}));
  CHECK_THAT(got["workloads"][0]["notes"].dump(), Contains("memory budget bounds the depth"));
}

TEST_CASE("nfs never reports more than a low --rate") {
  const nfs_export served;
  const auto got = json_from(served.bench({served.tcp}, {"--op", "null", "--rate", "2", "--json"}));
  CHECK(got["workloads"][0]["contenders"][0]["calls_per_second"] <= 2);
  CHECK_THAT(got["notes"].dump(), Contains("under 10 calls"));
}

TEST_CASE("nfs takes a URL as mount has it, and names a slip in its flags") {
  const nfs_export served;
  CHECK(run(served.bench({served.server.url() + ":" + served.folder.path()}, {"--op", "null"}))
            .status == 0);
  check_failure(served.bench({served.rdma}, {"--csv", "out.csv"}), 2, "--csv take no file");
  check_failure(served.bench({served.rdma}, {"--file", ""}), 2, "the path is empty");
  check_failure(served.bench({served.rdma}, {"--file-size", "1.5M"}), 2, "has a fraction");
}

TEST_CASE("nfs --baseline exits with 1 only on a loss beyond the spread") {
  const nfs_export served;
  const temporary_directory folder;
  const std::string old = folder / "old.json";
  auto earlier =
      json_from(served.bench({served.rdma}, {"--op", "null", "--rounds", "2", "--json"}));
  const auto against = [&](double low, double high, const std::string& address,
                           const char* op = "null") {
    auto& rounds = earlier["workloads"][0]["contenders"][0]["rounds"];
    rounds[0]["calls_per_second"] = low;
    rounds[1]["calls_per_second"] = high;
    write_file(old, earlier.dump());
    return run(served.bench({address}, {"--op", op, "--baseline", old}));
  };
  const outcome loss = against(1e12, 2e12, served.rdma + "/"); // Found by its scheme.
  CHECK(loss.status == 1);
  CHECK_THAT(loss.out, Contains("-100%, a loss"));
  CHECK_THAT(loss.err, Contains("slower than in the baseline"));
  const outcome hidden = against(1e-3, 2e12, served.rdma);
  CHECK(hidden.status == 0);
  CHECK_THAT(hidden.out, Contains("in spread"));
  const outcome gain = against(1e-3, 2e-3, served.rdma);
  CHECK(gain.status == 0);
  CHECK_THAT(gain.out, Contains("a gain") && Contains("differs in \"method\": 2 interleaved"));
  check_failure(served.bench({served.rdma}, {"--baseline", old, "--report", old}), 2,
                "would overwrite the baseline");
  CHECK_THAT(against(1, 2, served.tcp).err,
             Contains("none of this run's contenders") && !Contains("[1/1]"));
  CHECK_THAT(against(1, 2, served.rdma, "getattr").err, Contains("none of this run's workloads"));

  for (const char* content :
       {"", "op,size", "[]", R"({"workloads": []})", R"({"workloads": [{"op": 1}]})"}) {
    write_file(old, content);
    check_failure(served.bench({served.rdma}, {"--baseline", old}), 1, "is not what --json prints");
  }
  check_failure(served.bench({served.rdma}, {"--baseline", folder.path()}), 1,
                "cannot read the baseline");
}

TEST_CASE("a URL stays text in the table, the CSV and the report") {
  const nfs_export served;
  const std::string name = "<b>\"a,\033[2J";
  fs::create_directory(served.folder / name);
  const temporary_directory folder;
  const command urls{served.rdma + "/" + name, served.tcp};
  const outcome table = run(
      served.bench(urls, {"--op", "read", "--depth", "1,2", "--report", folder / "report.html"}));
  CHECK_THAT(table.out, Contains("Verdict: ") && Contains("Software RDMA") && !Contains("\033"));
  CHECK_THAT(read_file(folder / "report.html"), Contains("<h2>Verdicts") && Contains("<polyline") &&
                                                    Contains("&lt;b&gt;&quot;a,") &&
                                                    !Contains("\033") && !Contains("nan"));

  const outcome csv = run(served.bench(urls, {"--op", "read", "--csv"}));
  CHECK_THAT(csv.out, Catch::StartsWith("op,size,depth,") &&
                          Contains("\nread,8192,2,1,0,false,false,false,,\"" + served.rdma +
                                   R"(/<b>""a,\x1b[2J",)"));
  CHECK(std::ranges::count(csv.out, '\n') == 3);
}

TEST_CASE("nfs names what is wrong with its command line") {
  const nfs_export served;
  const auto refuses = [&](const command& flags, const std::string& cause) {
    check_failure(served.bench({served.rdma}, flags), 2, cause);
  };
  refuses({"--file", "a", "--op", "write"}, "never written to");
  refuses({"--file", "a", "--read-share", "100"}, "never written to");
  refuses({"--file", "a", "--check"}, "--check needs the benchmark's own files");
  refuses({"--op", "null", "--read-share", "50"}, "--read-share");
  refuses({"--read-share", "101"}, "--read-share");
  refuses({"--op", "read", "--stable"}, "--stable");
  refuses({"--size", "0"}, "--size");
  refuses({"--nfs-version", "4.2"}, "--nfs-version");
  refuses({"--mount-port", served.mount_port}, "one for each URL");
  refuses({"--csv", "--json"}, "--csv");
  refuses({"--check", "--depth", "64"}, "needs a --file-size of 512 KiB");
  check_refusal({"nfs"}, 2, "URL");
  CHECK(served.is_empty());
}

} // namespace
} // namespace rpcrdma::test
