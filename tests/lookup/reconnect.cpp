// SPDX-License-Identifier: BSD-3-Clause
// A client looks its server's name up again when it reconnects.

#include "lookup/resolver.hpp"
#include "support/catch.hpp"

#include <rpcrdma/rpcrdma.h>
#include <rpcrdma/rpcrdma.hpp>

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <thread>

namespace rpcrdma::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* old_host = "127.0.0.1";
constexpr const char* new_host = "127.0.0.2";

std::ptrdiff_t count_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

template <class Condition> bool comes_true(const Condition& holds) {
  for (int tries = 0; tries < 10'000 && !holds(); ++tries)
    std::this_thread::sleep_for(1ms);
  return holds();
}

/// One engine, with a server on each of two addresses. The name stands for the first.
struct moving_server {
  moving_server() {
    std::thread([] {}).join(); // A sanitizer starts a thread of its own along with the first.
    resolver().address = old_host;
    listen(old_server, old_host);
    listen(new_server, new_host);
    threads_at_rest = count_threads();
  }
  moving_server(const moving_server&) = delete;
  moving_server& operator=(const moving_server&) = delete;
  ~moving_server() {
    CHECK(lookups_end());
    CHECK_FALSE(resolver().took_signals);
  }

  [[nodiscard]] std::string url_of(const char* host) const {
    return fmt::format("iwarp://{}:{}", host, port);
  }
  void listen(std::optional<server>& place, const char* host) {
    const auto answer = [](request call) { call.reply(call.start_reply()); };
    const auto keep = [this](const connection& made) { accepted = made; };
    port = place.emplace(*driver, url_of(host), answer, server_options{.on_connect = keep})
               .address()
               .port;
  }
  void connect(const char* host, client_options options = {}) {
    ours.emplace(*driver, url_of(host), std::move(options));
    REQUIRE(call(*ours) == old_host);
  }

  template <class Condition> bool run_until(const Condition& holds) {
    return comes_true([&] { return driver->poll(), holds(); });
  }
  /// Returns the host that answered, or the text of the error.
  std::string call(client& caller, const call_options& options = {}) {
    const auto outcome = std::make_shared<std::string>();
    caller.call(caller.start_call(1, 1, 0), options,
                [outcome, &caller](const error& failure, const reply&) {
                  *outcome = failure ? failure.detail() : caller.connection().info().peer.host();
                });
    run_until([&] { return !outcome->empty(); });
    return *outcome;
  }
  /// Ends the latest connection, which is that of `ours`.
  void disconnect() {
    accepted.close();
    run_until([&] { return !ours->connection().is_open(); });
  }
  /// Leaves `ours` connected again, with a lookup that is still under way.
  void reconnect_past_lookup() {
    resolver().hangs = true;
    disconnect();
    REQUIRE(call(*ours) == old_host);
    REQUIRE(comes_true([] { return resolver().waiting == 1; }));
  }
  [[nodiscard]] bool lookups_end() const {
    resolver().hangs = false;
    return comes_true([&] { return count_threads() <= threads_at_rest; });
  }

  std::string log;
  context shared{{.log = [this](log_level, std::string_view line) { log += line; }}};
  std::optional<engine> driver{std::in_place, shared};
  std::uint16_t port = 0;
  std::ptrdiff_t threads_at_rest = 0;
  connection accepted;
  std::optional<server> old_server;
  std::optional<server> new_server;
  std::optional<client> ours;
};

} // namespace

TEST_CASE("a client follows its server's name to a new address") {
  moving_server rig;
  rig.connect(host_name);
  resolver().address = new_host;
  CHECK(rig.call(*rig.ours) == old_host);
  rig.disconnect();
  rig.old_server.reset();
  CHECK(rig.call(*rig.ours) == new_host);
}

TEST_CASE("a client whose first connection failed looks the name up for its next call") {
  moving_server rig;
  rig.old_server.reset();
  rig.ours.emplace(*rig.driver, rig.url_of(host_name));
  CHECK_THAT(rig.call(*rig.ours), Catch::Contains("refused"));
  resolver().address = new_host;
  // On a busy machine, the answer may come too late for the first of these.
  CHECK(comes_true([&] { return rig.call(*rig.ours) == new_host; }));
}

TEST_CASE("a numeric address is not looked up again") {
  moving_server rig;
  const auto host = GENERATE(as<std::string>{}, old_host, "127.1", "[::ffff:127.0.0.1]");
  rig.connect(host.c_str());
  const int before = resolver().calls;
  rig.disconnect();
  CHECK(rig.call(*rig.ours) == old_host);
  CHECK(count_threads() <= rig.threads_at_rest);
  CHECK(resolver().calls == before);
}

TEST_CASE("a lookup that fails leaves the known addresses in use") {
  moving_server rig;
  rig.connect(host_name);
  resolver().address = nullptr;
  rig.disconnect();
  CHECK(rig.call(*rig.ours) == old_host);
  CHECK(rig.run_until([&] { return rig.log.find("cannot resolve") != std::string::npos; }));
}

TEST_CASE("an answer that the source address cannot reach leaves the known addresses in use") {
  moving_server rig;
  rig.connect(host_name, {.transport = {.source = old_host}});
  resolver().address = "::1";
  rig.disconnect();
  CHECK(rig.call(*rig.ours) == old_host);
}

TEST_CASE("a lookup that hangs holds nothing up, and its late answer is used") {
  moving_server rig;
  client other(*rig.driver, rig.url_of(new_host));
  REQUIRE(rig.call(other) == new_host);
  rig.connect(host_name, {.reconnect_attempts = 1000, .max_reconnect_delay = 5ms});
  const int before = resolver().calls;
  rig.reconnect_past_lookup();

  rig.disconnect();
  rig.old_server.reset();
  CHECK_THAT(rig.call(*rig.ours, {.timeout = 100ms}), Catch::Contains("timed out"));
  CHECK(rig.call(other) == new_host);
  CHECK(resolver().calls == before + 1);
  CHECK(resolver().waiting == 1);

  // The next lookup hangs too, so only the late answer can have named the new address.
  resolver().address = new_host;
  REQUIRE(rig.lookups_end());
  resolver().hangs = true;
  CHECK(rig.call(*rig.ours) == new_host);
}

TEST_CASE("a client and its engine can be destroyed while a lookup hangs") {
  moving_server rig;
  rig.connect(host_name);
  rig.reconnect_past_lookup();
  SECTION("the client") {
    rig.ours.reset();
    CHECK(resolver().waiting == 1);
    resolver().address = nullptr;
    REQUIRE(rig.lookups_end());
    rig.driver->poll();
    CHECK_THAT(rig.log, !Catch::Contains("cannot resolve"));
  }
  SECTION("the engine") {
    rig.driver.reset();
    CHECK(resolver().waiting == 1);
  }
}

TEST_CASE("a child that was forked during a lookup makes its own") {
  if (dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr) {
    skip("ThreadSanitizer cannot follow a thread that starts after a fork");
    return;
  }
  moving_server rig;
  rig.connect(host_name);
  rig.reconnect_past_lookup();
  rig.disconnect();
  rig.old_server.reset();
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    ::alarm(30);
    resolver().hangs = false;
    resolver().address = new_host;
    ::_exit(rig.call(*rig.ours) == new_host ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("the library can be closed while a lookup hangs") {
  moving_server rig;
  void* library = dlopen(RPCRDMA_LIBRARY, RTLD_NOW);
  REQUIRE(library != nullptr);
#define LOADED(name) reinterpret_cast<decltype(name)*>(dlsym(library, #name))
  rpcrdma_context* shared = nullptr;
  rpcrdma_engine* driver = nullptr;
  rpcrdma_client* caller = nullptr;
  rpcrdma_client_options options{};
  options.size = sizeof options;
  options.on_callback = [](void*, rpcrdma_request*) {}; // It then reconnects even when idle.
  REQUIRE(LOADED(rpcrdma_context_create)(nullptr, &shared) == 0);
  REQUIRE(LOADED(rpcrdma_engine_create)(shared, nullptr, &driver) == 0);
  REQUIRE(LOADED(rpcrdma_client_create)(driver, rig.url_of(host_name).c_str(), &options, &caller) ==
          0);
  resolver().hangs = true;
  REQUIRE(rig.run_until([&] {
    LOADED(rpcrdma_engine_poll)(driver, 0, nullptr);
    if (rig.accepted.is_open())
      rig.accepted.close();
    return resolver().waiting == 1;
  }));
  LOADED(rpcrdma_client_destroy)(caller);
  LOADED(rpcrdma_engine_destroy)(driver);
  LOADED(rpcrdma_context_destroy)(shared);
#undef LOADED
  REQUIRE(dlclose(library) == 0);
  CHECK(rig.lookups_end()); // The thread would crash here if its code had been unmapped.
}

} // namespace rpcrdma::test
