// SPDX-License-Identifier: BSD-3-Clause
// `rdma link delete` under load. It changes the system, so it runs only when named, in the lab.

#include "census.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "traffic.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <future>

namespace rpcrdma::test {
namespace {

struct soft_link {
  std::string name;
  std::string definition;
  const char* address_variable;
  registration mode;
};

/// The command waits until this process has let go of the device.
void change_link(engine& driver, const std::string& words) {
  auto ran =
      std::async(std::launch::async, [&] { return run({"/bin/sh", "-c", "rdma link " + words}); });
  REQUIRE(drive_until(
      driver, [&] { return ran.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }));
  const outcome result = ran.get();
  INFO(words << ": " << result.err);
  REQUIRE(result.status == 0);
}

void expect_answers(engine& driver, traffic& load) {
  const std::size_t wanted = load.answered + traffic::forms;
  REQUIRE(drive_until(driver, [&] { return load.answered >= wanted || !load.failures.empty(); }));
  REQUIRE((load.failures.empty() ? "" : load.failures.front().detail()) == "");
}

/// One client gives up with its connection. The other waits for the device, and repeats its calls.
void remove_and_restore(const soft_link& link, context& memory, engine& driver,
                        const url& address) {
  const connection_options transport{.registration = link.mode};
  traffic brief(driver, address, {.transport = transport, .reconnect_attempts = 0});
  traffic patient(driver, address,
                  {.transport = transport,
                   .reconnect_attempts = 1000,
                   .max_reconnect_delay = std::chrono::milliseconds(200)},
                  true);
  brief.start();
  patient.start();
  expect_answers(driver, brief);
  expect_answers(driver, patient);

  change_link(driver, "delete " + link.name);
  REQUIRE(brief.failures.size() == traffic::depth);
  for (const error& failure : brief.failures) {
    INFO(failure.detail());
    CHECK(failure.code() == errc::device_removed);
    CHECK(failure.detail().find("device " + link.name + " has been removed") != std::string::npos);
  }
  CHECK(memory.count("memory_registered_bytes") == 0);

  change_link(driver, "add " + link.name + " " + link.definition);
  expect_answers(driver, patient);
  url any_port = address;
  any_port.port = 0;
  const server another(driver, any_port, serve_traffic, {.transport = with_echo_binding()});
  traffic fresh(driver, another.address(), {.transport = transport});
  fresh.start();
  expect_answers(driver, fresh);
}

} // namespace

TEST_CASE("a link is deleted under load, frees everything, and works when it is back",
          "[.removal]") {
  const soft_link link =
      GENERATE(soft_link{"rxe0", "type rxe netdev roce0", "RXE_ADDR", registration::window},
               soft_link{"rxe0", "type rxe netdev roce0", "RXE_ADDR", registration::region},
               soft_link{"siw0", "type siw netdev iwarp0", "SIW_ADDR", registration::region});
  INFO(link.name << ", " << to_string(link.mode));
  const char* host = std::getenv(link.address_variable);
  REQUIRE(host != nullptr);

  context memory;
  engine calling(memory);
  engine serving(memory);
  const server service(serving, fmt::format("{}:0", host), serve_traffic,
                       {.transport = with_echo_binding()});
  const engine_thread beside(serving);
  const auto cycle = [&] {
    remove_and_restore(link, memory, calling, service.address());
    REQUIRE(drive_until(calling, [&] {
      return memory.count("memory_registered_bytes") + memory.count("memory_in_use_bytes") == 0;
    }));
  };
  cycle();
  const census before = census::take({&memory}, true);
  cycle();
  // The server's thread may still be closing its last connection.
  const census allowed{.heap = 64 << 10, .mapped = 1 << 20, .resident = 4 << 20};
  std::string findings;
  std::ignore = drive_until(calling, [&] {
    findings = growth(before, census::take({&memory}, true), allowed);
    return findings.empty();
  });
  CHECK(findings == "");
}

} // namespace rpcrdma::test
