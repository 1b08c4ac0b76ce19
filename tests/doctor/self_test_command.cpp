// SPDX-License-Identifier: BSD-3-Clause
// `rpcrdma doctor --self-test` as a user runs it, on loopback.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <rpcrdma/rpcrdma.hpp>
#include <rpcrdma/version.h>

#include <nlohmann/json.hpp>

namespace rpcrdma::test {
namespace {

outcome run_self_test(command words) {
  words.insert(words.begin(), {"rpcrdma", "doctor", "--self-test"});
  outcome result = run(words);
  UNSCOPED_INFO(result.out << result.err);
  return result;
}

} // namespace

TEST_CASE("the self-test passes on iwarp://, and prints one block") {
  const outcome result = run_self_test({"iwarp://127.0.0.1"});
  CHECK(result.status == 0);
  CHECK(result.err.empty());
  CHECK_THAT(result.out, Catch::StartsWith("----- rpcrdma self-test") &&
                             Catch::Contains("iwarp://127.0.0.1:0\n") &&
                             Catch::Contains("calls of up to 1048576 bytes") &&
                             Catch::EndsWith("all is well\n----- to here -----\n"));
}

TEST_CASE("the self-test follows the shared flags, and reports in JSON") {
  const auto [inline_size, payload, longest] =
      GENERATE(table<std::string, std::string, std::string>(
          {{"1k", "1k", "2048"}, {"256k", "1k", "524288"}, {"4k", "70001", "70001"}}));
  const outcome result = run_self_test({"iwarp://127.0.0.1", "--json", "--crc", "--credits=2",
                                        "--inline", inline_size, "--max-payload", payload});
  CHECK(result.status == 0);
  const auto report = nlohmann::json::parse(result.out);
  CHECK(report.at("ok") == true);
  CHECK(report.at("passed").size() == 11);
  CHECK_THAT(report.at("passed").dump(), Catch::Contains("up to " + longest + " bytes"));
  CHECK(report.at("skipped").size() == 1);
  CHECK(report.at("system").at("library") == rpcrdma_version());
  CHECK_THAT(report.at("system").at("options").get<std::string>(), Catch::Contains("--credits 2"));
}

TEST_CASE("the self-test takes the port that it is given, and says if that is in use") {
  context owner;
  engine driver(owner);
  server holder(driver, "iwarp://127.0.0.1:0", [](request) {});
  const command words{holder.address().to_string(), "--max-payload=8k"};
  const outcome refused = run_self_test(words);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.out, Catch::Contains("FAIL     address") && Catch::Contains("in use"));
  holder.stop_listening();
  CHECK(run_self_test(words).status == 0);
}

TEST_CASE("the self-test names what is wrong with its command line") {
  const auto [words, cause] = GENERATE(table<command, std::string>(
      {{command{"tcp://127.0.0.1"}, "not an RDMA fabric"},
       {command{"iwarp://0.0.0.0"}, "wildcard"},
       {command{"iwarp://[::]:21000"}, "wildcard"},
       {command{"0.0.0.0"}, "wildcard"},
       {command{"rdma://"}, "bad address"},
       {command{"::1"}, "brackets"},
       {command{"iwarp://127.0.0.1", "iwarp://127.0.0.1"}, "excludes"},
       {command{"iwarp://127.0.0.1", "--registration=region"}, "excludes"}}));
  const outcome result = run_self_test(words);
  CHECK(result.status == 2);
  CHECK_THAT(result.err, Catch::Contains(cause));
}

} // namespace rpcrdma::test
