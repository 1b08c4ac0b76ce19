// SPDX-License-Identifier: BSD-3-Clause
#include "support/catch.hpp"
#include "support/process.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <nlohmann/json.hpp>

#include <future>

using namespace rpcrdma;

namespace {

/// Runs `rpcrdma ping` against a server in this process.
test::outcome ping_server(request_handler handler, const test::command& flags,
                          const url& address = "iwarp://127.0.0.1:0") {
  context owner;
  engine driver(owner);
  const server responder(driver, address, std::move(handler),
                         {.transport = {.inline_size = 2048, .credits = 9}});
  test::command words{"rpcrdma", "ping", responder.address().to_string()};
  words.insert(words.end(), flags.begin(), flags.end());
  auto result = std::async(std::launch::async, [&] { return test::run(words); });
  while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    driver.run_for(std::chrono::milliseconds(5));
  return result.get();
}

} // namespace

TEST_CASE("ping takes tcp://, where nothing is negotiated") {
  const test::outcome result =
      ping_server([](request call) { call.reply(call.start_reply()); }, {}, "tcp://127.0.0.1:0");
  CHECK(result.status == 0);
  CHECK_THAT(result.out,
             Catch::Contains("success") && Catch::EndsWith("device               tcp\n"));
}

TEST_CASE("ping makes NULL calls, and reports what was negotiated") {
  std::size_t calls = 0;
  const test::outcome result = ping_server(
      [&](request call) {
        ++calls;
        CHECK(call.header().program == 100005);
        CHECK(call.header().version == 4);
        CHECK(call.header().procedure == 0);
        call.reply(call.start_reply());
      },
      {"-c", "3", "--program", "100005", "--program-version", "4", "--json"});
  CAPTURE(result.out, result.err);
  REQUIRE(result.status == 0);
  CHECK(calls == 3);
  const auto report = nlohmann::json::parse(result.out);
  CHECK(report.at("round_trips_us").size() == 3);
  CHECK(report.at("min_us") > 0);
  CHECK(report.at("min_us") <= report.at("mean_us"));
  CHECK(report.at("mean_us") <= report.at("max_us"));
  CHECK(report.at("device") == "iwarp");
  CHECK(report.at("send_threshold") == 2048);
  CHECK(report.at("receive_threshold") == 2048);
  CHECK(report.at("credits") == 9);
}

TEST_CASE("ping takes any RPC reply for an answer") {
  const test::outcome result = ping_server(
      [](request call) { call.reply(call.start_reply(wire::accept_status::program_unavailable)); },
      {});
  CAPTURE(result.out, result.err);
  CHECK(result.status == 0);
  CHECK(result.out.find("no such program") != std::string::npos);
  CHECK(result.err.empty());
}

TEST_CASE("ping fails if the server stays silent or hangs up") {
  const bool silent = GENERATE(true, false);
  const test::outcome result = ping_server(
      [&](request call) {
        if (silent)
          call.discard();
      },
      {"--timeout", silent ? "0.2" : "20"});
  CAPTURE(silent, result.err);
  CHECK(result.status == 1);
  CHECK(result.out.empty());
  CHECK(result.err.find("127.0.0.1") != std::string::npos);
}

TEST_CASE("ping names a refused connection") {
  context owner;
  engine driver(owner);
  server closed(driver, "iwarp://127.0.0.1:0", [](request) {});
  const std::string address = closed.address().to_string();
  closed.stop_listening();
  const test::outcome result = test::run({"rpcrdma", "ping", address});
  CAPTURE(result.err);
  CHECK(result.status == 1);
  CHECK(result.err.find("refused") != std::string::npos);
}
