// SPDX-License-Identifier: BSD-3-Clause
// Options at their extremes, and callbacks that throw.
#include "fixture.hpp"

#include <climits>
#include <limits>
#include <stdexcept>

namespace c_test {
namespace {

/// Zero, the least and greatest values of a field's type, and their neighbours.
template <class Number> std::vector<Number> extremes() {
  using limits = std::numeric_limits<Number>;
  if constexpr (limits::is_signed)
    return {limits::min(), -1, 0, 1, limits::max() - 1, limits::max()};
  else
    return {0, 1, limits::max() - 1, limits::max()};
}

/// `use` gets options with one field at each extreme. It has to work, or to name that field.
template <class Options, class Number, class F>
void try_extremes(Number Options::* field, const std::string& name, const F& use) {
  for (const Number value : extremes<Number>()) {
    // Whether a millisecond is enough depends on the machine.
    if (value == 1 && name.ends_with("timeout_ms"))
      continue;
    INFO(name << " = " << value);
    auto options = sized<Options>();
    options.*field = value;
    pair both;
    const std::string outcome = use(both, options);
    if (value == 0) // The default.
      CHECK(outcome == "ok");
    else if (outcome != "ok")
      CHECK_THAT(outcome, Catch::Contains(name.substr(0, name.rfind("_ms"))));
  }
}
#define TRY_EXTREMES(type, field) try_extremes(&type::field, #field, use)

std::string try_call(pair& both, const rpcrdma_call_options* options = nullptr) {
  both.round_trip(options);
  return both.result.detail;
}

std::string try_call_with(pair& both, const rpcrdma_server_options* serving,
                          const rpcrdma_client_options* calling) {
  const std::string outcome = verdict(both.restart(serving, calling));
  return outcome == "ok" ? try_call(both) : outcome;
}

template <class Result = void, class... Args> Result throwing(Args...) {
  throw std::runtime_error("thrown by a callback");
}

void poll_until_thrown(pair& both) {
  int result = 0;
  for (int tries = 0; tries < 2000 && result == 0; ++tries)
    result = rpcrdma_engine_poll(both.engine, 10, nullptr);
  CHECK_THAT(verdict(result), Catch::Contains("thrown by a callback"));
}

} // namespace

TEST_CASE("C: each option of a context or an engine works at its extremes, or is refused by name") {
  const auto use = [](pair& both, const auto& options) {
    int result = 0;
    if constexpr (requires { options.memory; }) {
      both.context.reset();
      result = rpcrdma_context_create(&options, both.context.out());
    }
    if (result == 0) {
      both.engine.reset();
      if constexpr (requires { options.spin_us; })
        result = rpcrdma_engine_create(both.context, &options, both.engine.out());
      else
        result = rpcrdma_engine_create(both.context, nullptr, both.engine.out());
    }
    return result == 0 ? try_call_with(both, nullptr, nullptr) : verdict(result);
  };
  TRY_EXTREMES(rpcrdma_context_options, memory);
  TRY_EXTREMES(rpcrdma_engine_options, spin_us);
}

TEST_CASE("C: each option of a connection works at its extremes, or is refused by name") {
  const auto use = [](pair& both, const rpcrdma_connection_options& transport) {
    auto serving = sized<rpcrdma_server_options>();
    auto calling = sized<rpcrdma_client_options>();
    serving.transport = calling.transport = &transport;
    return try_call_with(both, &serving, &calling);
  };
  TRY_EXTREMES(rpcrdma_connection_options, inline_size);
  TRY_EXTREMES(rpcrdma_connection_options, max_payload);
  TRY_EXTREMES(rpcrdma_connection_options, credits);
  TRY_EXTREMES(rpcrdma_connection_options, backchannel_credits);
  TRY_EXTREMES(rpcrdma_connection_options, registration);
  TRY_EXTREMES(rpcrdma_connection_options, tos);
  TRY_EXTREMES(rpcrdma_connection_options, connect_timeout_ms);
  TRY_EXTREMES(rpcrdma_connection_options, flags);
  TRY_EXTREMES(rpcrdma_connection_options, peer_timeout_ms);
}

TEST_CASE("C: each option of a server works at its extremes") {
  const auto use = [](pair& both, const rpcrdma_server_options& options) {
    REQUIRE(try_call_with(both, &options, nullptr) == "ok");
    return "ok";
  };
  TRY_EXTREMES(rpcrdma_server_options, max_connections);
  TRY_EXTREMES(rpcrdma_server_options, stall_timeout_ms);
}

TEST_CASE("C: each option of a client works at its extremes, or is refused by name") {
  const auto use = [](pair& both, const rpcrdma_client_options& options) {
    return try_call_with(both, nullptr, &options);
  };
  TRY_EXTREMES(rpcrdma_client_options, reconnect_attempts);
  TRY_EXTREMES(rpcrdma_client_options, reconnect_delay_ms);
  TRY_EXTREMES(rpcrdma_client_options, max_reconnect_delay_ms);
  TRY_EXTREMES(rpcrdma_client_options, flags);
  TRY_EXTREMES(rpcrdma_client_options, connections);
}

TEST_CASE("C: each option of a call works at its extremes, or is refused by name") {
  const auto use = [](pair& both, const rpcrdma_call_options& options) {
    return try_call(both, &options);
  };
  TRY_EXTREMES(rpcrdma_call_options, max_reply);
  TRY_EXTREMES(rpcrdma_call_options, result_count);
  TRY_EXTREMES(rpcrdma_call_options, timeout_ms);
  TRY_EXTREMES(rpcrdma_call_options, flags);
}

TEST_CASE("C: the longest bound on a reply, and the longest wait for events, both work") {
  binding nfs;
  REQUIRE_OK(rpcrdma_binding_create_nfs(SIZE_MAX, nfs.out()));
  pair both(nfs);
  CHECK(try_call(both) == "ok");

  int runs = 0;
  REQUIRE_OK(rpcrdma_engine_post(both.engine, count_call, &runs));
  REQUIRE_OK(rpcrdma_engine_poll(both.engine, GENERATE(INT_MIN, INT_MAX), nullptr));
  CHECK(runs == 1);
}

TEST_CASE("C: a callback that throws fails the poll that ran it, and the engine goes on") {
  pair both;
  auto serving = sized<rpcrdma_server_options>();
  auto calling = sized<rpcrdma_client_options>();
  SECTION("a posted task") { REQUIRE_OK(rpcrdma_engine_post(both.engine, throwing, nullptr)); }
  SECTION("on_connect of a server") {
    serving.on_connect = throwing;
    REQUIRE_OK(both.restart(&serving, nullptr));
  }
  SECTION("on_connect of a client") {
    calling.on_connect = throwing;
    REQUIRE_OK(both.restart(nullptr, &calling));
  }
  SECTION("on_accept") {
    serving.on_accept = throwing;
    REQUIRE_OK(both.restart(&serving, nullptr));
  }
  SECTION("on_close") {
    calling.on_close = throwing;
    REQUIRE_OK(both.restart(nullptr, &calling));
    REQUIRE(both.round_trip() == 0);
    both.server.reset();
  }
  SECTION("on_request") {
    both.keeping_throws = true;
    both.send(both.start_call());
  }
  SECTION("on_reply") {
    std::uint64_t id = 0;
    REQUIRE_OK(
        rpcrdma_client_call(both.client, both.start_call(), nullptr, throwing, nullptr, &id));
    REQUIRE_OK(rpcrdma_client_cancel(both.client, id));
  }
  SECTION("on_done") {
    both.send(both.start_call());
    const request received = both.next_request();
    REQUIRE_OK(rpcrdma_request_reply(received, start_reply(received), throwing, nullptr));
  }
  poll_until_thrown(both);

  both.keeping_throws = false;
  REQUIRE_OK(both.restart(nullptr, nullptr));
  CHECK(try_call(both) == "ok");
}

TEST_CASE("C: a callback that throws as something is destroyed does not end the process") {
  pair both;
  SECTION("on_release of a buffer") {
    char byte = 0;
    REQUIRE_OK(rpcrdma_buffer_register(both.context, &byte, 1, throwing, nullptr, buffer().out()));
  }
  SECTION("on_release of a binding") {
    auto hooks = sized<rpcrdma_binding_options>();
    hooks.walk_call = throwing;
    hooks.on_release = throwing;
    REQUIRE_OK(rpcrdma_binding_create(&hooks, binding().out()));
  }
  SECTION("on_release of a connection's data") {
    both.run_until([&] { return both.accepted != nullptr; });
    REQUIRE_OK(rpcrdma_connection_set_data(both.accepted, nullptr, throwing));
    REQUIRE_OK(rpcrdma_connection_set_data(both.accepted, nullptr, nullptr));
  }
  CHECK_THAT(rpcrdma_last_error()->detail, Catch::Contains("thrown by a callback"));
  CHECK(rpcrdma_engine_poll(nullptr, 0, nullptr) != 0); // So that the next section starts afresh.
  CHECK(try_call(both) == "ok");
}

TEST_CASE("C: calls complete when their client or engine is destroyed, though each one throws") {
  pair both;
  int runs = 0;
  const auto count_and_throw = [](void* user, const rpcrdma_error*, rpcrdma_reply*) {
    count_call(user);
    throwing();
  };
  for (int each = 0; each < 3; ++each)
    REQUIRE_OK(rpcrdma_client_call(both.client, both.start_call(), nullptr, count_and_throw, &runs,
                                   nullptr));
  if (GENERATE(false, true))
    both.client.reset();
  else
    both.engine.reset();
  CHECK(runs == 3);
}

TEST_CASE("C: a visitor of counters that throws fails that function") {
  const pair both;
  CHECK_THAT(verdict(rpcrdma_context_counters(both.context, throwing, nullptr)),
             Catch::Contains("thrown by a callback"));
}

} // namespace c_test
