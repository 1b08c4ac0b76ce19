// SPDX-License-Identifier: BSD-3-Clause
// What only a real kernel shows. The hidden tests change the system, so they run only when named,
// by tests/lab/cases/verbs.sh, in a guest whose devices and addresses they know.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <rpcrdma/diagnostics.hpp>
#include <rpcrdma/rpcrdma.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <future>
#include <optional>

namespace rpcrdma::test {
namespace {

using namespace std::chrono_literals;

struct lab_device {
  const char* name;
  const char* type;
  const char* netdev;
  const char* variable;

  [[nodiscard]] std::string host(const char* suffix = "") const {
    const char* value = std::getenv(fmt::format("{}{}", variable, suffix).c_str());
    REQUIRE(value != nullptr);
    return *suffix == '6' ? fmt::format("[{}]", value) : value;
  }
};
constexpr lab_device rxe{"rxe0", "rxe", "roce0", "RXE_ADDR"};
constexpr lab_device siw{"siw0", "siw", "iwarp0", "SIW_ADDR"};

std::string at(std::string_view host, unsigned port) { return fmt::format("{}:{}", host, port); }

bool says(const error& failure, std::string_view words) {
  UNSCOPED_INFO(failure.detail());
  return failure.detail().find(words) != std::string::npos;
}

/// Answers with the sum of the arguments' bytes.
void add_up(request call) {
  std::uint32_t sum = 0;
  for (reader in = call.arguments(); in.remaining() != 0;)
    for (const std::byte each : in.some(in.remaining()))
      sum += std::to_integer<std::uint32_t>(each);
  message answer = call.start_reply();
  answer.append_u32(sum);
  call.reply(std::move(answer));
}

struct fixture {
  bool run_until(const std::function<bool()>& done) {
    for (const auto limit = std::chrono::steady_clock::now() + 15s;
         !done() && std::chrono::steady_clock::now() < limit;)
      loop.run_once(20ms);
    return done();
  }

  error call(client& caller, std::span<const std::byte> arguments = {}) {
    std::optional<error> outcome;
    message out = caller.start_call(1, 1, 1);
    out.lend(arguments);
    caller.call(std::move(out), {.timeout = 10s}, [&](const error& failure, const reply& answer) {
      outcome = failure;
      sum = failure ? 0 : answer.results().u32();
    });
    REQUIRE(run_until([&] { return outcome.has_value(); }));
    UNSCOPED_INFO(outcome->detail());
    return *outcome;
  }
  error ping(const url& address, connection_options options = {}) {
    client caller(loop, address, {.transport = std::move(options), .reconnect_attempts = 0});
    return call(caller);
  }
  error listen_failure(const url& address) {
    try {
      const server listening(loop, address, add_up);
    } catch (const exception& thrown) {
      return thrown.cause();
    }
    return {};
  }
  [[nodiscard]] bool has_logged(std::string_view words) const {
    return log.find(words) != std::string::npos;
  }

  std::string log;
  std::uint32_t sum = 0;
  context memory{{.log = [this](log_level, std::string_view line) { (log += line) += '\n'; }}};
  engine loop{memory};
};

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

} // namespace

TEST_CASE("with no RDMA device, the error says how to get one") {
  if (std::error_code absent;
      !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent)
    return skip("this machine has an RDMA device");
  fixture lab;
  for (const error& failure : {lab.listen_failure("127.0.0.1:0"), lab.ping("127.0.0.1:20049")}) {
    CHECK(failure == errc::no_device);
    CHECK(says(failure, "rdma link add"));
    CHECK(says(failure, "iwarp://"));
  }
  CHECK(says(lab.listen_failure("127.0.0.1:20049"),
             "127.0.0.1:20049 (port space RDMA_PS_TCP, service ID 0x0000000001064e51)"));
}

TEST_CASE("wildcard listeners serve both devices, by IPv4 and IPv6", "[.lab]") {
  fixture lab;
  const server four(lab.loop, "0.0.0.0:21001", add_up);
  const server six(lab.loop, "[::]:21001", add_up);
  std::vector<std::unique_ptr<client>> callers;
  const buffer payload = lab.memory.allocate(20000);
  std::ranges::fill(payload.bytes(), std::byte{1});
  for (const lab_device& device : {rxe, siw})
    for (const char* family : {"", "6"}) {
      client& caller =
          *callers.emplace_back(std::make_unique<client>(lab.loop, at(device.host(family), 21001)));
      CHECK_FALSE(lab.call(caller, payload.bytes()));
      CHECK(lab.sum == 20000);
      CHECK(caller.connection().info().device == device.name);
    }
}

TEST_CASE("a connection is served by the engine that the accept hook picks", "[.lab]") {
  fixture lab;
  engine other(lab.memory);
  const server listening(lab.loop, at(GENERATE(rxe, siw).host(), 0), add_up,
                         {.on_accept = [&](const endpoint&) { return &other; }});
  auto running = std::async(std::launch::async, [&] { other.run(); });
  const error failure = lab.ping(listening.address());
  other.stop();
  running.get();
  CHECK_FALSE(failure);
}

TEST_CASE("a listener on loopback is no wildcard", "[.lab]") {
  fixture lab;
  const server listening(lab.loop, "127.0.0.1:21002", add_up);
  CHECK(lab.ping(at(rxe.host(), 21002)) == errc::refused);
  CHECK(lab.has_logged("which asked for"));
  CHECK(lab.ping(at(siw.host(), 21002)) == errc::refused);
}

TEST_CASE("a full server, one that says no, and none at all are told apart", "[.lab]") {
  // The last two pairs cross between siw and this library's own iWARP.
  const auto [serving, calling, device] =
      GENERATE(table<std::string, std::string, lab_device>({{"rdma://", "rdma://", rxe},
                                                            {"rdma://", "rdma://", siw},
                                                            {"rdma://", "iwarp://", siw},
                                                            {"iwarp://", "rdma://", siw}}));
  CAPTURE(serving, calling, device.name);
  fixture lab;
  bool welcome = false;
  server listening(lab.loop, serving + at(device.host(), 0), add_up,
                   {.max_connections = 1,
                    .on_accept = [&](const endpoint&) { return welcome ? &lab.loop : nullptr; }});
  const url address(calling + at(device.host(), listening.address().port));
  CHECK(refusal_of(lab.ping(address)) == refusal::rejected);

  welcome = true;
  client first(lab.loop, address);
  REQUIRE_FALSE(lab.call(first));
  CHECK(refusal_of(lab.ping(address)) == refusal::server_full);

  listening.stop_listening();
  const error failure = lab.ping(address);
  CHECK(failure == errc::refused);
  CHECK(refusal_of(failure) == refusal::unexplained);
}

TEST_CASE("source and type of service are applied", "[.lab]") {
  const lab_device device = GENERATE(rxe, siw);
  fixture lab;
  const server listening(lab.loop, at(device.host(), 0), add_up, {.transport = {.tos = 32}});
  client caller(lab.loop, listening.address(),
                {.transport = {.tos = 32, .source = at(device.host(), 21003)}});
  CHECK_FALSE(lab.call(caller));
  CHECK(caller.connection().info().local.port() == 21003);
  CHECK(says(lab.ping(listening.address(), {.source = "203.0.113.9"}), "not an address of this"));
}

TEST_CASE("a failed listen names the port, its space, its service ID and its holder", "[.lab]") {
  const std::string host = GENERATE(rxe, siw).host();
  fixture lab;
  std::optional<server> first(std::in_place, lab.loop, at(host, 21004), add_up);
  for (const std::string& address : {at(host, 21004), at("0.0.0.0", 21004)}) {
    const error failure = lab.listen_failure(address);
    CHECK(failure == errc::address_in_use);
    CHECK(says(failure, "port 21004 in use"));
    CHECK(says(failure, "RDMA_PS_TCP, service ID 0x000000000106520c"));
    CHECK(says(failure, fmt::format("process {} (\"test_verbs\")", ::getpid())));
  }
  CHECK(says(lab.listen_failure("0.0.0.0:21004"), "wildcard"));
  first.reset();
  CHECK_FALSE(lab.listen_failure(at(host, 21004)));
  CHECK(says(lab.listen_failure("203.0.113.9:21004"), "not an address of this machine"));
}

TEST_CASE("the kernel's NFS server is named as the holder of its port", "[.nfsd]") {
  CHECK(says(fixture().listen_failure(rxe.host()), "the kernel's nfsd holds it"));
}

TEST_CASE("under siw, a TCP socket on the port is named", "[.lab]") {
  fixture lab;
  const server on_tcp(lab.loop, "iwarp://" + at(siw.host(), 21005), add_up);
  for (const std::string& host : {siw.host(), std::string("0.0.0.0")}) {
    const error failure = lab.listen_failure(at(host, 21005));
    CHECK(failure == errc::address_in_use);
    CHECK(says(failure, "a TCP socket holds it"));
  }
}

TEST_CASE("read-only memory can be lent in every mode", "[.lab]") {
  constexpr std::size_t size = std::size_t{128} << 10U;
  void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span bytes(static_cast<std::byte*>(pages), size);
  std::ranges::fill(bytes, std::byte{2});
  REQUIRE(::mprotect(pages, size, PROT_READ) == 0);
  fixture lab;
  const server listening(lab.loop, at(rxe.host(), 0), add_up);
  for (const auto mode : {registration::window, registration::region}) {
    client caller(lab.loop, listening.address(), {.transport = {.registration = mode}});
    CHECK_FALSE(lab.call(caller, bytes));
    CHECK(lab.sum == 2 * size);
  }
  ::munmap(pages, size);
}

TEST_CASE("starting and stopping a server leaks nothing", "[.lab]") {
  const std::string address = at(GENERATE(rxe, siw).host(), 21006);
  fixture lab;
  std::ptrdiff_t after_first = 0;
  for (int round = 0; round < 4; ++round) {
    {
      const server listening(lab.loop, address, add_up);
      CHECK_FALSE(lab.ping(address));
    }
    lab.loop.poll();
    if (round == 0)
      after_first = open_descriptors();
  }
  CHECK(open_descriptors() == after_first);
  CHECK(lab.memory.count("memory_registered_bytes") == 0);
}

TEST_CASE("a change of credentials is named, and the engine does not spin", "[.credentials]") {
  fixture lab;
  const server listening(lab.loop, at(rxe.host(), 0), add_up);
  client caller(lab.loop, listening.address(), {.reconnect_attempts = 0});
  REQUIRE_FALSE(lab.call(caller));
  REQUIRE((::seteuid(65534) == 0 && ::seteuid(0) == 0));
  const error failure = lab.call(caller);
  CHECK(failure == errc::credentials_changed);
  CHECK(says(failure, "seteuid"));
  // The disconnect cannot be sent, so a connect from outside makes the channel readable.
  const process outsider({"rpcrdma", "ping", listening.address().to_string()});
  CHECK(lab.run_until([&] { return lab.has_logged("listening on") && lab.has_logged("seteuid"); }));
  lab.loop.run_for(100ms);
  CHECK(lab.loop.poll() == 0);
}

TEST_CASE("a device is removed under load, and works again when it is back", "[.removal]") {
  const lab_device device = GENERATE(rxe, siw);
  CAPTURE(device.name);
  fixture lab;
  const auto rdma_link = [&](const std::string& words) {
    auto ran = std::async(std::launch::async,
                          [&] { return run({"/bin/sh", "-c", "rdma link " + words}, 12s).status; });
    lab.run_until([&] { return ran.wait_for(0s) == std::future_status::ready; });
    return ran.get();
  };
  const auto mode = device.name == rxe.name ? registration::window : registration::region;
  const server listening(lab.loop, at(device.host(), 21007), add_up);
  const buffer payload = lab.memory.allocate(16384);
  std::vector<error> failures;
  int replies = 0;
  client caller(lab.loop, listening.address(),
                {.transport = {.registration = mode}, .reconnect_attempts = 0});
  const std::function<void()> keep_calling = [&] {
    message out = caller.start_call(1, 1, 1);
    out.append_placeable(payload);
    caller.call(std::move(out), [&](const error& failure, const reply&) {
      if (failure)
        return failures.push_back(failure);
      ++replies;
      keep_calling();
    });
  };
  for (int count = 0; count < 4; ++count)
    keep_calling();
  REQUIRE(lab.run_until([&] { return replies > 20; }));

  REQUIRE(rdma_link(fmt::format("delete {}", device.name)) == 0);
  CHECK(failures.size() == 4);
  for (const error& failure : failures) {
    CHECK(failure == errc::device_removed);
    CHECK(says(failure, device.name));
  }
  CHECK(lab.memory.count("memory_registered_bytes") == 0);
  CHECK(lab.ping(listening.address()) == errc::no_device);

  REQUIRE(rdma_link(fmt::format("add {} type {} netdev {}", device.name, device.type,
                                device.netdev)) == 0);
  const server another(lab.loop, at(device.host(), 0), add_up);
  CHECK_FALSE(lab.ping(another.address()));
  CHECK(lab.run_until([&] { return lab.has_logged("21007 again"); }));
  CHECK_FALSE(lab.ping(listening.address()));
}

} // namespace rpcrdma::test
