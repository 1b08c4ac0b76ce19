// SPDX-License-Identifier: BSD-3-Clause
// `rpcrdma doctor` as a user runs it, towards servers on loopback.

#include "fabric/verbs/installation.hpp"
#include "posix/descriptor.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <future>

namespace rpcrdma::test {
namespace {

/// Runs `rpcrdma doctor --json`, and calls `meanwhile` until it ends.
nlohmann::json consult(command words, const std::function<void()>& meanwhile = {}) {
  words.insert(words.begin(), {"rpcrdma", "doctor", "--json"});
  auto running = std::async(std::launch::async, [&] { return run(words); });
  while (meanwhile && running.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
    meanwhile();
  const outcome result = running.get();
  UNSCOPED_INFO(result.out << result.err);
  auto report = nlohmann::json::parse(result.out);
  CHECK(result.status == (report.at("findings").empty() ? 0 : 1));
  CHECK(report.at("ok") == (result.status == 0));
  for (const auto& finding : report.at("findings"))
    CHECK_FALSE((finding.at("cause").get<std::string>().empty() ||
                 finding.at("fix").get<std::string>().empty()));
  return report;
}

std::string statuses(const nlohmann::json& report) {
  std::string all;
  for (const auto& step : report.at("steps"))
    all += step.at("status").get<std::string>() + ' ';
  return all;
}

bool has_words(const nlohmann::json& part, std::string_view words) {
  UNSCOPED_INFO(part.dump());
  return part.dump().find(words) != std::string::npos;
}

struct patient {
  explicit patient(request_handler handler,
                   server_options options = {.transport = {.inline_size = 2048}})
      : responder(driver, "iwarp://127.0.0.1:0", std::move(handler), std::move(options)) {}

  nlohmann::json examined(command flags = {}) {
    flags.push_back(responder.address().to_string());
    return consult(flags, [this] { driver.poll(); });
  }

  context owner;
  engine driver{owner};
  server responder;
};

/// A plain TCP listener. The kernel completes its handshakes, whether or not it accepts.
struct tcp_stranger {
  tcp_stranger() {
    const endpoint any = url("127.0.0.1:0").resolve().front();
    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    REQUIRE((::bind(door.get(), any.data(), any.size()) == 0 && ::listen(door.get(), 4) == 0 &&
             ::getsockname(door.get(), reinterpret_cast<sockaddr*>(&bound), &size) == 0));
    address = endpoint(*reinterpret_cast<sockaddr*>(&bound));
  }

  void greet() {
    constexpr std::string_view banner = "SSH-2.0-stranger, which has a long banner\r\n";
    if (posix::descriptor accepted(::accept(door.get(), nullptr, nullptr)); accepted) {
      ::send(accepted.get(), banner.data(), banner.size(), MSG_NOSIGNAL);
      guest = std::move(accepted);
    }
  }

  posix::descriptor door{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  posix::descriptor guest;
  endpoint address;
};

} // namespace

TEST_CASE("a working iwarp:// server passes every step, with or without a device") {
  int calls = 0;
  const auto report = patient([&](request call) {
                        calls += call.header().program == 100003 && call.header().procedure == 0;
                        call.reply(call.start_reply());
                      }).examined({"-W", "20"});
  CHECK(calls == 1);
  CHECK(report.at("ok") == true);
  CHECK(report.at("failed_step").is_null());
  CHECK(statuses(report) == "ok ok ok ok ok ok ");
  CHECK(has_words(report.at("steps").at(4), "inline 2048 bytes out and 2048 in"));
}

TEST_CASE("a server without the program is a note") {
  const auto report = patient([](request call) {
                        call.reply(call.start_reply(wire::accept_status::program_unavailable));
                      }).examined({"-W", "20"});
  CHECK(statuses(report) == "ok ok ok ok ok note ");
  CHECK(has_words(report.at("notes"), "no such program"));
}

TEST_CASE("the step that fails is named") {
  SECTION("name") {
    // An unknown scope fails in the C library, with no question to a name server.
    const auto report = consult({"iwarp://[fe80::1%no;such]"});
    CHECK(report.at("failed_step") == "name");
    CHECK(statuses(report) == "failed skipped skipped skipped skipped skipped ");
    CHECK(report.at("findings").at(0).at("fix") == "getent ahosts -- 'fe80::1%no;such'");
  }
  SECTION("route") {
    CHECK(consult({"iwarp://127.0.0.1", "--source", "::1"}).at("failed_step") == "route");
  }
  SECTION("connect") {
    patient closed([](request) {});
    closed.responder.stop_listening();
    const auto report = closed.examined();
    CHECK(statuses(report) == "ok ok ok failed skipped skipped ");
    CHECK(has_words(report.at("findings"), "nothing listens"));
  }
  SECTION("connect, in time") {
    const tcp_stranger silent;
    CHECK(consult({"iwarp://" + silent.address.to_string(), "-W", "0.2"}).at("failed_step") ==
          "connect");
  }
  SECTION("negotiation") {
    tcp_stranger other;
    const auto report =
        consult({"iwarp://" + other.address.to_string(), "-W", "20"}, [&] { other.greet(); });
    CHECK(statuses(report) == "ok ok ok ok failed skipped ");
    CHECK(has_words(report.at("findings"), "does not speak iWARP"));
  }
  SECTION("NULL call") {
    CHECK(patient([](request) {}).examined({"-W", "20"}).at("failed_step") == "NULL call");
  }
  SECTION("NULL call, in time") {
    const auto report = patient([](request call) { call.discard(); }).examined({"-W", "1.5"});
    CHECK(report.at("failed_step") == "NULL call");
    CHECK(has_words(report.at("findings"), "timed out"));
  }
}

TEST_CASE("a server that is running but refuses is not one to be started") {
  nlohmann::json report;
  SECTION("it is full") {
    patient full([](request) {}, {.max_connections = 1});
    const client first(full.driver, full.responder.address());
    for (int turns = 0; turns < 2000 && !first.connection().is_open(); ++turns)
      full.driver.run_once(std::chrono::milliseconds(10));
    REQUIRE(first.connection().is_open());
    report = full.examined({"-W", "20"});
    CHECK(has_words(report.at("findings"), "the server is full"));
    CHECK(has_words(report.at("findings"), "--max-connections"));
  }
  SECTION("it does not allow this client") {
    const auto nobody = [](const endpoint&) -> engine* { return nullptr; };
    report = patient([](request) {}, {.on_accept = nobody}).examined({"-W", "20"});
    CHECK(has_words(report.at("findings"), "whether it allows 127.0.0.1"));
    CHECK_FALSE(has_words(report.at("findings"), "is full"));
  }
  CHECK(report.at("failed_step") == "connect");
  CHECK_FALSE(has_words(report.at("findings"), "Start the server"));
}

TEST_CASE("on a machine with no device, doctor says how to add rxe or to use iwarp://") {
  if (fabric::verbs::has_devices())
    return skip("this machine has an RDMA device");
  const outcome result = run({"rpcrdma", "doctor"});
  CAPTURE(result.out, result.err);
  CHECK(result.status == 1);
  CHECK(result.out.find("sudo rdma link add rxe0 type rxe netdev ") != std::string::npos);
  CHECK(result.out.find("iwarp://") != std::string::npos);
  CHECK(consult({"rdma://127.0.0.1"}).at("failed_step") == "device");
}

TEST_CASE("a usage error of doctor exits with 2, and examines nothing") {
  command words =
      GENERATE(command{"tcp://127.0.0.1"}, command{"http://a"}, command{""}, command{"a", "b"},
               command{"-W", "0"}, command{"--credits", "1"}, command{"--memory", "1k"});
  words.insert(words.begin(), {"rpcrdma", "doctor"});
  const outcome result = run(words);
  CAPTURE(words, result.err);
  CHECK(result.status == 2);
  CHECK(result.out.empty());
}

TEST_CASE("a gateway names the holder of its TCP port") {
  const tcp_stranger holder;
  const outcome result = run({"rpcrdma", "gateway", "--listen",
                              "tcp://" + holder.address.to_string(), "--to", "iwarp://127.0.0.1"});
  CAPTURE(result.err);
  CHECK(result.status == 1);
  CHECK(result.err.find(fmt::format("port {} in use: process {} (\"test_doctor\")",
                                    holder.address.port(), ::getpid())) != std::string::npos);
}

TEST_CASE("a listener on another address is not blamed for a port") {
  const server_process bystander(
      {"rpcrdma", "gateway", "--listen", "iwarp://127.0.0.2:0", "--to", "tcp://127.0.0.1"});
  const url address(fmt::format("iwarp://127.0.0.3:{}", url(bystander.url()).port));
  const command again{"rpcrdma",           "gateway", "--listen",
                      address.to_string(), "--to",    "tcp://127.0.0.1"};
  const server_process holder(again);
  const outcome result = run(again);
  CAPTURE(result.err);
  CHECK(result.err.find(fmt::format("process {} ", holder.id())) != std::string::npos);
}

} // namespace rpcrdma::test
