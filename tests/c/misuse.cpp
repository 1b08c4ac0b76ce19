// SPDX-License-Identifier: BSD-3-Clause
#include "fixture.hpp"
#include "support/process.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <regex>
#include <set>

namespace c_test {
namespace {

#define SAME_NUMBER(c_name, name) static_assert(c_name == static_cast<int>(rpcrdma::name))
SAME_NUMBER(RPCRDMA_ERR_BAD_ADDRESS, errc::bad_address);
SAME_NUMBER(RPCRDMA_ERR_BAD_OPTION, errc::bad_option);
SAME_NUMBER(RPCRDMA_ERR_NO_DEVICE, errc::no_device);
SAME_NUMBER(RPCRDMA_ERR_NO_ROUTE, errc::no_route);
SAME_NUMBER(RPCRDMA_ERR_REFUSED, errc::refused);
SAME_NUMBER(RPCRDMA_ERR_ADDRESS_IN_USE, errc::address_in_use);
SAME_NUMBER(RPCRDMA_ERR_NO_MEMORY, errc::no_memory);
SAME_NUMBER(RPCRDMA_ERR_UNSUPPORTED, errc::unsupported);
SAME_NUMBER(RPCRDMA_ERR_CLOSED, errc::closed);
SAME_NUMBER(RPCRDMA_ERR_CONNECTION_LOST, errc::connection_lost);
SAME_NUMBER(RPCRDMA_ERR_DEVICE_REMOVED, errc::device_removed);
SAME_NUMBER(RPCRDMA_ERR_ACCESS_VIOLATION, errc::access_violation);
SAME_NUMBER(RPCRDMA_ERR_PROTOCOL_VIOLATION, errc::protocol_violation);
SAME_NUMBER(RPCRDMA_ERR_FABRIC_FAILURE, errc::fabric_failure);
SAME_NUMBER(RPCRDMA_ERR_CREDENTIALS_CHANGED, errc::credentials_changed);
SAME_NUMBER(RPCRDMA_ERR_TIMED_OUT, errc::timed_out);
SAME_NUMBER(RPCRDMA_ERR_CANCELLED, errc::cancelled);
SAME_NUMBER(RPCRDMA_ERR_TOO_LARGE, errc::too_large);
SAME_NUMBER(RPCRDMA_ERR_BAD_MESSAGE, errc::bad_message);
SAME_NUMBER(RPCRDMA_ERR_DUPLICATE_XID, errc::duplicate_xid);
SAME_NUMBER(RPCRDMA_ERR_PEER_VERSION, errc::peer_version);
SAME_NUMBER(RPCRDMA_ERR_PEER_CHUNK, errc::peer_chunk);
SAME_NUMBER(RPCRDMA_ERR_BAD_REPLY, errc::bad_reply);
SAME_NUMBER(RPCRDMA_ERR_NO_BACKCHANNEL, errc::no_backchannel);
SAME_NUMBER(RPCRDMA_LOG_DEBUG, log_level::debug);
SAME_NUMBER(RPCRDMA_LOG_INFO, log_level::info);
SAME_NUMBER(RPCRDMA_LOG_WARNING, log_level::warning);
SAME_NUMBER(RPCRDMA_LOG_ERROR, log_level::error);
SAME_NUMBER(RPCRDMA_REGISTRATION_AUTO, registration::automatic);
SAME_NUMBER(RPCRDMA_REGISTRATION_WINDOW, registration::window);
SAME_NUMBER(RPCRDMA_REGISTRATION_REGION, registration::region);

/// An argument that is null if it points at a handle or at const, and otherwise has room to spare.
template <class T> struct plausible {
  T get() { return {}; }
};
template <class T>
  requires(!std::is_const_v<T> && !std::is_function_v<T> && requires { sizeof(T); })
struct plausible<T*> {
  T* get() { return &value; }
  T value{};
};
template <class... Args> struct plausible<void (*)(Args...)> {
  auto get() {
    return +[](Args...) {};
  }
};

/// Calls a function with every pointer null, and again with only its inputs null.
template <class Result, class... Args>
void call_with_nulls(const std::string& name, Result (*function)(Args...)) {
  INFO(name);
  if constexpr (std::is_void_v<Result>) {
    function(Args{}...);
  } else {
    CHECK(function(Args{}...) == RPCRDMA_ERR_BAD_OPTION);
    CHECK(rpcrdma_last_error()->code == RPCRDMA_ERR_BAD_OPTION);
    CHECK(std::string(rpcrdma_last_error()->detail).ends_with(" is null"));
    const std::set<std::string> need_no_input{"context_create", "buffer_lend", "message_create",
                                              "binding_create_nfs"};
    if (!need_no_input.contains(name))
      CHECK(function(plausible<Args>().get()...) == RPCRDMA_ERR_BAD_OPTION);
  }
}

} // namespace

TEST_CASE("C: every function refuses null handles") {
  std::set<std::string> tried{"last_error"};
#define TRY(name) call_with_nulls(*tried.insert(#name).first, rpcrdma_##name)
  TRY(context_create);
  TRY(context_destroy);
  TRY(context_counters);
  TRY(context_count);
  TRY(engine_create);
  TRY(engine_destroy);
  TRY(engine_run);
  TRY(engine_poll);
  TRY(engine_descriptor);
  TRY(engine_stop);
  TRY(engine_post);
  TRY(buffer_create);
  TRY(buffer_register);
  TRY(buffer_lend);
  TRY(buffer_destroy);
  TRY(buffer_data);
  TRY(message_create);
  TRY(message_create_call);
  TRY(message_create_reply);
  TRY(message_clone);
  TRY(message_destroy);
  TRY(message_append);
  TRY(message_append_u32);
  TRY(message_append_buffer);
  TRY(message_append_range);
  TRY(message_append_placeable);
  TRY(message_mark);
  TRY(message_mark_absent);
  TRY(message_size);
  TRY(message_read);
  TRY(message_read_u32);
  TRY(message_peek);
  TRY(binding_create_nfs);
  TRY(binding_create);
  TRY(binding_destroy);
  TRY(walk_u32);
  TRY(walk_skip);
  TRY(walk_item);
  TRY(walk_expect_result);
  TRY(walk_unknown);
  TRY(walk_avoid_write_chunks);
  TRY(walk_absent_result);
  TRY(reply_destroy);
  TRY(reply_get_header);
  TRY(reply_body);
  TRY(reply_splice);
  TRY(connection_clone);
  TRY(connection_destroy);
  TRY(connection_get_info);
  TRY(connection_set_data);
  TRY(connection_get_data);
  TRY(connection_close);
  TRY(connection_call);
  TRY(connection_cancel);
  TRY(request_destroy);
  TRY(request_get_header);
  TRY(request_body);
  TRY(request_connection);
  TRY(request_reply_room);
  TRY(request_write_chunk_room);
  TRY(request_reply_buffer);
  TRY(request_reply);
  TRY(request_discard);
  TRY(server_create);
  TRY(server_destroy);
  TRY(server_address);
  TRY(server_stop_listening);
  TRY(client_create);
  TRY(client_destroy);
  TRY(client_start_call);
  TRY(client_call);
  TRY(client_cancel);
  TRY(client_connection);
#undef TRY

  const std::string header =
      rpcrdma::test::read_file(RPCRDMA_SOURCE_DIR "/include/rpcrdma/rpcrdma.h");
  const std::regex declaration(R"(RPCRDMA_API [^(]* rpcrdma_(\w+)\()");
  std::set<std::string> declared;
  for (std::sregex_iterator at(header.begin(), header.end(), declaration), end; at != end; ++at)
    declared.insert((*at)[1]);
  CHECK(tried == declared);
}

TEST_CASE("C: bad addresses and values come back as codes") {
  pair both;
  const auto listen = [&](const char* url, auto change) {
    auto transport = sized<rpcrdma_connection_options>();
    auto options = sized<rpcrdma_server_options>();
    options.transport = &transport;
    change(transport);
    return rpcrdma_server_create(both.engine, url, &options, pair::keep, &both, server().out());
  };
  const char* taken = nullptr;
  REQUIRE_OK(rpcrdma_server_address(both.server, &taken));
  CHECK(listen("ftp://127.0.0.1", [](auto&) {}) == RPCRDMA_ERR_BAD_ADDRESS);
  CHECK(listen(taken, [](auto&) {}) == RPCRDMA_ERR_ADDRESS_IN_USE);
  REQUIRE_OK(rpcrdma_server_stop_listening(both.server));
  CHECK(listen(taken, [](auto&) {}) == 0);
  CHECK(listen(taken, [](auto& o) { o.inline_size = 1000; }) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(listen(taken, [](auto& o) { o.tos = 256; }) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(listen(taken, [](auto& o) { o.flags = 4; }) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(listen(taken, [](auto& o) { o.registration = 3; }) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(rpcrdma_buffer_create(both.context, SIZE_MAX, buffer().out()) == RPCRDMA_ERR_NO_MEMORY);
}

TEST_CASE("C: a closed connection gives errors, even once its engine is gone") {
  pair both;
  both.send(both.start_call());
  const request held = both.next_request();
  const message call = both.start_call();
  REQUIRE_OK(rpcrdma_connection_close(both.accepted));
  both.run_until([&] { return both.closes == 1; });
  CHECK(both.log.find("127.0.0.1") != std::string::npos);
  CHECK(both.wait() == RPCRDMA_ERR_CONNECTION_LOST);
  CHECK(rpcrdma_client_connection(both.client, connection().out()) == RPCRDMA_ERR_CLOSED);

  if (GENERATE(false, true)) {
    both.context.reset();
    both.engine.reset();
    CHECK(rpcrdma_client_call(both.client, call, nullptr, completion::record, &both.result,
                              nullptr) == RPCRDMA_ERR_CLOSED);
  }
  CHECK(rpcrdma_connection_close(both.accepted) == RPCRDMA_ERR_CLOSED);
  CHECK(rpcrdma_connection_cancel(both.accepted, 1) == RPCRDMA_ERR_CLOSED);
  CHECK(rpcrdma_connection_call(both.accepted, call, nullptr, completion::record, &both.result,
                                nullptr) == RPCRDMA_ERR_CLOSED);
  CHECK(rpcrdma_request_reply(held, start_reply(held), nullptr, nullptr) == RPCRDMA_ERR_CLOSED);
  auto info = sized<rpcrdma_connection_info>();
  REQUIRE_OK(rpcrdma_connection_get_info(both.accepted, &info));
  CHECK(info.is_open == 0);
  CHECK(both.result.times == 1);
}

TEST_CASE("C: a request is answered once, with its own XID") {
  pair both;
  both.send(both.start_call());
  const request received = both.next_request();
  const message answer = start_reply(received);
  message again;
  REQUIRE_OK(rpcrdma_message_clone(answer, again.out()));

  rpcrdma_call_header call{};
  REQUIRE_OK(rpcrdma_request_get_header(received, &call, nullptr));
  const rpcrdma_reply_header other{call.xid + 1, 0, 0, 0, 0, {}};
  message wrong;
  REQUIRE_OK(rpcrdma_message_create_reply(&other, wrong.out()));
  CHECK(rpcrdma_request_reply(received, wrong, nullptr, nullptr) == RPCRDMA_ERR_BAD_MESSAGE);
  REQUIRE_OK(rpcrdma_request_reply(received, answer, nullptr, nullptr));
  CHECK(rpcrdma_request_reply(received, again, nullptr, nullptr) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(rpcrdma_request_discard(received) == RPCRDMA_ERR_BAD_OPTION);
  CHECK(both.wait() == 0);
}

} // namespace c_test
