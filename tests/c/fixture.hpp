// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/catch.hpp"

#include <rpcrdma/rpcrdma.h>

#include <chrono>
#include <deque>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>

/// A C function must succeed. Its text is shown if it does not.
#define REQUIRE_OK(call) REQUIRE(c_test::verdict(call) == "ok")

namespace c_test {

inline constexpr std::uint32_t program = 0x20004953;

inline std::string verdict(int result) { return result == 0 ? "ok" : rpcrdma_last_error()->detail; }

template <class Handle, void (*destroy)(Handle*)> class owned {
public:
  owned() = default;
  explicit owned(Handle* handle) : handle_(handle) {}
  owned(owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  owned& operator=(owned other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~owned() { destroy(handle_); }

  operator Handle*() const { return handle_; }
  Handle** out() { return &handle_; }
  void reset() { destroy(std::exchange(handle_, nullptr)); }

private:
  Handle* handle_ = nullptr;
};

using binding = owned<rpcrdma_binding, rpcrdma_binding_destroy>;
using buffer = owned<rpcrdma_buffer, rpcrdma_buffer_destroy>;
using client = owned<rpcrdma_client, rpcrdma_client_destroy>;
using connection = owned<rpcrdma_connection, rpcrdma_connection_destroy>;
using context = owned<rpcrdma_context, rpcrdma_context_destroy>;
using engine = owned<rpcrdma_engine, rpcrdma_engine_destroy>;
using message = owned<rpcrdma_message, rpcrdma_message_destroy>;
using reply = owned<rpcrdma_reply, rpcrdma_reply_destroy>;
using request = owned<rpcrdma_request, rpcrdma_request_destroy>;
using server = owned<rpcrdma_server, rpcrdma_server_destroy>;

template <class Options> Options sized() {
  Options options{};
  options.size = sizeof options;
  return options;
}

inline std::string noise(std::size_t length) {
  std::minstd_rand next(static_cast<unsigned>(length));
  std::string bytes(length, 0);
  for (char& each : bytes)
    each = static_cast<char>(next());
  return bytes;
}

inline void count_call(void* counter) { ++*static_cast<int*>(counter); }

/// How a call completed.
struct completion {
  int times = 0;
  int code = 0;
  std::string detail;
  bool may_have_run = false;
  reply answer;

  static void record(void* user, const rpcrdma_error* error, rpcrdma_reply* answer) {
    auto& self = *static_cast<completion*>(user);
    ++self.times;
    self.code = error != nullptr ? error->code : 0;
    self.detail = error != nullptr ? error->detail : "ok";
    self.may_have_run = error != nullptr && error->may_have_run;
    self.answer = reply(answer);
  }
};

/// The `opaque<>` at `offset`.
inline std::string opaque_at(const rpcrdma_message* body, std::size_t offset) {
  std::uint32_t length = 0;
  REQUIRE_OK(rpcrdma_message_read_u32(body, offset, &length));
  std::string bytes(length, 0);
  REQUIRE_OK(rpcrdma_message_read(body, offset + 4, bytes.data(), length));
  return bytes;
}

inline void append_opaque(rpcrdma_message* to, const std::string& bytes) {
  REQUIRE_OK(rpcrdma_message_append_u32(to, static_cast<std::uint32_t>(bytes.size())));
  REQUIRE_OK(rpcrdma_message_append(to, bytes.data(), bytes.size()));
  REQUIRE_OK(rpcrdma_message_append(to, "\0\0\0", (4 - bytes.size() % 4) % 4));
}

inline message start_reply(const rpcrdma_request* to, int status = RPCRDMA_REPLY_SUCCESS) {
  rpcrdma_call_header call{};
  REQUIRE_OK(rpcrdma_request_get_header(to, &call, nullptr));
  const rpcrdma_reply_header header{call.xid, status, 2, 5, 1, {}};
  message answer;
  REQUIRE_OK(rpcrdma_message_create_reply(&header, answer.out()));
  return answer;
}

/// A server and a client on one engine. Requests and callbacks wait in `requests` for the test.
struct pair {
  explicit pair(const rpcrdma_binding* placement = nullptr) {
    auto context_options = sized<rpcrdma_context_options>();
    context_options.user = this;
    context_options.log = [](void* user, int, const char* line) { of(user).log += line; };
    REQUIRE_OK(rpcrdma_context_create(&context_options, context.out()));
    REQUIRE_OK(rpcrdma_engine_create(context, nullptr, engine.out()));

    auto transport = sized<rpcrdma_connection_options>();
    transport.binding = placement;
    transport.inline_size = 2048;
    transport.credits = 8;
    auto serving = sized<rpcrdma_server_options>();
    serving.transport = &transport;
    serving.on_accept = [](void* user, const sockaddr*) -> rpcrdma_engine* {
      return of(user).accepts ? static_cast<rpcrdma_engine*>(of(user).engine) : nullptr;
    };
    serving.on_connect = [](void* user, const rpcrdma_connection* link) {
      rpcrdma_connection_clone(link, of(user).accepted.out());
    };
    serving.on_close = [](void* user, const rpcrdma_connection*, const rpcrdma_error*) {
      ++of(user).closes;
    };
    REQUIRE_OK(
        rpcrdma_server_create(engine, "iwarp://127.0.0.1:0", &serving, keep, this, server.out()));

    auto calling = sized<rpcrdma_client_options>();
    calling.transport = &transport;
    calling.on_callback = keep;
    calling.user = this;
    calling.reconnect_attempts = -1;
    REQUIRE_OK(rpcrdma_client_create(engine, url(), &calling, client.out()));
  }

  static pair& of(void* user) { return *static_cast<pair*>(user); }
  static void keep(void* user, rpcrdma_request* call) {
    of(user).requests.emplace_back(call);
    if (of(user).keeping_throws)
      throw std::runtime_error("thrown by a callback");
  }

  [[nodiscard]] const char* url() const {
    const char* text = nullptr;
    REQUIRE_OK(rpcrdma_server_address(server, &text));
    return text;
  }

  /// Replaces the server and the client by ones with these options.
  int restart(const rpcrdma_server_options* serving, const rpcrdma_client_options* calling) {
    client.reset();
    server.reset();
    requests.clear();
    const int code =
        rpcrdma_server_create(engine, "iwarp://127.0.0.1:0", serving, keep, this, server.out());
    return code != 0 ? code : rpcrdma_client_create(engine, url(), calling, client.out());
  }

  template <class F> void run_until(const F& done) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!done() && std::chrono::steady_clock::now() < deadline)
      if (rpcrdma_engine_poll(engine, 10, nullptr) != 0)
        FAIL(rpcrdma_last_error()->detail);
    REQUIRE(done());
  }

  request next_request() {
    run_until([&] { return !requests.empty(); });
    request oldest = std::move(requests.front());
    requests.pop_front();
    return oldest;
  }

  message start_call() {
    message call;
    REQUIRE_OK(rpcrdma_client_start_call(client, program, 1, 1, nullptr, call.out()));
    return call;
  }

  std::uint64_t send(rpcrdma_message* call, const rpcrdma_call_options* options = nullptr) {
    std::uint64_t id = 0;
    result = {};
    REQUIRE_OK(rpcrdma_client_call(client, call, options, completion::record, &result, &id));
    return id;
  }

  int wait() {
    run_until([&] { return result.times > 0; });
    return result.code;
  }

  /// Makes a call and answers it. `result` says how it ended, also if it was refused at once.
  int round_trip(const rpcrdma_call_options* options = nullptr) {
    result = {};
    if (rpcrdma_client_call(client, start_call(), options, completion::record, &result, nullptr) !=
        0)
      completion::record(&result, rpcrdma_last_error(), nullptr);
    run_until([&] { return result.times > 0 || !requests.empty(); });
    if (result.times == 0) {
      const request received = next_request();
      REQUIRE_OK(rpcrdma_request_reply(received, start_reply(received), nullptr, nullptr));
    }
    return wait();
  }

  std::uint64_t count(const char* name) {
    std::uint64_t value = 0;
    REQUIRE_OK(rpcrdma_context_count(context, name, &value));
    return value;
  }

  std::string log;
  bool accepts = true;
  bool keeping_throws = false;
  int closes = 0;
  completion result;
  connection accepted;
  std::deque<request> requests;
  c_test::context context;
  c_test::engine engine;
  c_test::server server;
  c_test::client client;
};

} // namespace c_test
