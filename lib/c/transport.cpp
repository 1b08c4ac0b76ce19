// SPDX-License-Identifier: BSD-3-Clause
// Connections, servers and clients.
#include "c/handles.hpp"
#include "c/headers.hpp"

#include <vector>

namespace rpcrdma::c {
namespace {

request_handler request_hook(rpcrdma_request_fn* hook, void* user) {
  if (hook == nullptr)
    return {};
  return [hook, user](request call) {
    hook(user, handed_over<rpcrdma_request>(std::make_unique<request>(std::move(call))));
  };
}

/// Sets the hooks that clients and servers have in common.
template <class Options, class Given>
void set_hooks(Options& options, const Given& given, void* user) {
  if (auto* hook = given.on_connect)
    options.on_connect = [hook, user](const connection& link) {
      hook(user, borrowed<rpcrdma_connection>(link));
    };
  if (auto* hook = given.on_close)
    options.on_close = [hook, user](const connection& link, const error& why) {
      hook(user, link == connection() ? nullptr : borrowed<rpcrdma_connection>(link),
           error_argument(why).get());
    };
}

server_options read_server_options(const rpcrdma_server_options* pointer, void* user) {
  const auto given = read_options(pointer, "rpcrdma_server_options");
  server_options options{.transport = read_transport(given.transport)};
  set_unless_zero(options.max_connections, given.max_connections);
  set_unless_zero(options.stall_timeout, given.stall_timeout_ms);
  set_hooks(options, given, user);
  if (auto* hook = given.on_accept)
    options.on_accept = [hook, user](const endpoint& peer) {
      rpcrdma_engine* chosen = hook(user, peer.data());
      return chosen == nullptr ? nullptr : &unwrap(chosen);
    };
  return options;
}

client_options read_client_options(const rpcrdma_client_options* pointer) {
  const auto given = read_options(pointer, "rpcrdma_client_options");
  check_at_most(given.flags,
                RPCRDMA_CLIENT_ANY_LAYOUT | RPCRDMA_CLIENT_RESERVE_CREDIT |
                    RPCRDMA_CLIENT_RESERVED_PORT,
                "rpcrdma_client_options.flags");
  client_options options{.transport = read_transport(given.transport)};
  if (given.reconnect_attempts != 0)
    options.reconnect_attempts = static_cast<std::uint32_t>(std::max(given.reconnect_attempts, 0));
  set_unless_zero(options.reconnect_delay, given.reconnect_delay_ms);
  set_unless_zero(options.max_reconnect_delay, given.max_reconnect_delay_ms);
  options.any_layout = (given.flags & RPCRDMA_CLIENT_ANY_LAYOUT) != 0;
  options.reserve_credit = (given.flags & RPCRDMA_CLIENT_RESERVE_CREDIT) != 0;
  options.reserved_port = (given.flags & RPCRDMA_CLIENT_RESERVED_PORT) != 0;
  check_at_most(given.connections, UINT32_MAX, "rpcrdma_client_options.connections");
  set_unless_zero(options.connections, given.connections);
  options.on_callback = request_hook(given.on_callback, given.user);
  set_hooks(options, given, given.user);
  return options;
}

/// The reply's handle is made now, so that the completion cannot fail.
reply_handler reply_hook(rpcrdma_reply_fn* hook, void* user) {
  required(hook, "on_reply");
  return
      [hook, user, home = std::make_unique<reply>()](const error& failure, reply answer) mutable {
        *home = std::move(answer);
        hook(user, error_argument(failure).get(),
             failure ? nullptr : handed_over<rpcrdma_reply>(std::move(home)));
      };
}

/// Sends a call by a `client`, or a callback by a `connection`.
template <class Sender>
std::uint64_t send_call(Sender& sender, rpcrdma_message* call, const rpcrdma_call_options* pointer,
                        reply_handler on_reply) {
  const auto given = read_options(pointer, "rpcrdma_call_options");
  check_at_most(given.flags, RPCRDMA_CALL_REPEATABLE | RPCRDMA_CALL_URGENT,
                "rpcrdma_call_options.flags");
  // Each result has a length word, and this many of those would fill the longest payload.
  constexpr std::size_t most_results = std::size_t{4} << 20U;
  check_at_most(given.result_count, most_results, "rpcrdma_call_options.result_count");
  if (given.result_count != 0 && given.results == nullptr)
    throw exception(errc::bad_option,
                    "rpcrdma_call_options.results is null, but result_count is not 0");
  std::vector<buffer> results;
  results.reserve(given.result_count);
  for (std::size_t index = 0; index < given.result_count; ++index)
    results.push_back(unwrap(given.results[index]));

  call_options options{.max_reply = given.max_reply,
                       .results = results,
                       .repeatable = (given.flags & RPCRDMA_CALL_REPEATABLE) != 0,
                       .urgent = (given.flags & RPCRDMA_CALL_URGENT) != 0,
                       .via = given.via != nullptr ? &unwrap(given.via) : nullptr};
  if (given.timeout_ms < 0)
    options.timeout = std::chrono::nanoseconds::max();
  else if (given.timeout_ms > 0)
    options.timeout = std::chrono::milliseconds(given.timeout_ms);
  return static_cast<std::uint64_t>(
      sender.call(std::move(unwrap(call)), options, std::move(on_reply)));
}

/// Owns a connection's user data.
struct foreign_data {
  foreign_data(void* pointer, rpcrdma_task_fn* hook) noexcept : data(pointer), on_release(hook) {}
  foreign_data(const foreign_data&) = delete;
  foreign_data& operator=(const foreign_data&) = delete;
  ~foreign_data() { run_release_hook(on_release, data); }

  void* data;
  rpcrdma_task_fn* on_release;
};

} // namespace

connection_options read_transport(const rpcrdma_connection_options* pointer) {
  const auto given = read_options(pointer, "rpcrdma_connection_options");
  check_at_most(given.registration, RPCRDMA_REGISTRATION_REGION,
                "rpcrdma_connection_options.registration");
  check_at_most(given.tos, UINT8_MAX, "rpcrdma_connection_options.tos");
  check_at_most(given.flags, RPCRDMA_CONNECTION_CRC | RPCRDMA_CONNECTION_NO_REMOTE_INVALIDATION,
                "rpcrdma_connection_options.flags");

  connection_options options;
  set_unless_zero(options.inline_size, given.inline_size);
  set_unless_zero(options.max_payload, given.max_payload);
  set_unless_zero(options.credits, given.credits);
  set_unless_zero(options.backchannel_credits, given.backchannel_credits);
  set_unless_zero(options.tos, static_cast<std::uint8_t>(given.tos));
  set_unless_zero(options.connect_timeout, given.connect_timeout_ms);
  set_unless_zero(options.peer_timeout, given.peer_timeout_ms);
  if (given.peer_timeout_ms < 0)
    options.peer_timeout = std::chrono::milliseconds::max();
  options.registration = static_cast<registration>(given.registration);
  options.crc = (given.flags & RPCRDMA_CONNECTION_CRC) != 0;
  options.remote_invalidation = (given.flags & RPCRDMA_CONNECTION_NO_REMOTE_INVALIDATION) == 0;
  if (given.source != nullptr)
    options.source = given.source;
  if (given.binding != nullptr)
    options.binding = unwrap(given.binding);
  return options;
}

extern "C" {

RPCRDMA_API int rpcrdma_connection_clone(const rpcrdma_connection* original,
                                         rpcrdma_connection** connection) {
  return create(connection, [&] { return unwrap(original); });
}

RPCRDMA_API void rpcrdma_connection_destroy(rpcrdma_connection* connection) { destroy(connection); }

RPCRDMA_API int rpcrdma_connection_get_info(const rpcrdma_connection* connection,
                                            rpcrdma_connection_info* info) {
  return guarded([&] {
    const rpcrdma::connection& link = unwrap(connection);
    const connection_info& settled = link.info();
    write_result(info,
                 {.size = sizeof *info,
                  .local = settled.local.data(),
                  .peer = settled.peer.data(),
                  .device = settled.device.c_str(),
                  .send_threshold = settled.send_threshold,
                  .receive_threshold = settled.receive_threshold,
                  .registration = static_cast<uint32_t>(settled.registration),
                  .credits = link.credits(),
                  .remote_invalidation = settled.remote_invalidation ? 1U : 0U,
                  .is_open = link.is_open() ? 1U : 0U},
                 "rpcrdma_connection_info");
  });
}

RPCRDMA_API int rpcrdma_connection_set_data(const rpcrdma_connection* connection, void* data,
                                            rpcrdma_task_fn* on_release) {
  return guarded([&] {
    const rpcrdma::connection& link = unwrap(connection);
    link.set_user_data({std::make_shared<foreign_data>(data, on_release), data});
  });
}

RPCRDMA_API int rpcrdma_connection_get_data(const rpcrdma_connection* connection, void** data) {
  return fetch(data, [&] { return unwrap(connection).user_data().get(); });
}

RPCRDMA_API int rpcrdma_connection_close(const rpcrdma_connection* connection) {
  return guarded([&] { require_open(unwrap(connection)).close(); });
}

RPCRDMA_API int rpcrdma_connection_call(const rpcrdma_connection* connection, rpcrdma_message* call,
                                        const rpcrdma_call_options* options,
                                        rpcrdma_reply_fn* on_reply, void* user, uint64_t* id) {
  return guarded([&] {
    store_if_wanted(
        id, send_call(require_open(unwrap(connection)), call, options, reply_hook(on_reply, user)));
  });
}

RPCRDMA_API int rpcrdma_connection_cancel(const rpcrdma_connection* connection, uint64_t id) {
  return guarded([&] { require_open(unwrap(connection)).cancel(call_id{id}); });
}

RPCRDMA_API int rpcrdma_server_create(rpcrdma_engine* engine, const char* url,
                                      const rpcrdma_server_options* options,
                                      rpcrdma_request_fn* on_request, void* user,
                                      rpcrdma_server** server) {
  return create(server, [&] {
    required(on_request, "on_request");
    return named_server(unwrap(engine), required_text(url, "the URL"),
                        request_hook(on_request, user), read_server_options(options, user));
  });
}

RPCRDMA_API void rpcrdma_server_destroy(rpcrdma_server* server) { destroy(server); }

RPCRDMA_API int rpcrdma_server_address(const rpcrdma_server* server, const char** url) {
  return fetch(url, [&] { return unwrap(server).address.c_str(); });
}

RPCRDMA_API int rpcrdma_server_stop_listening(rpcrdma_server* server) {
  return guarded([&] { unwrap(server).core.stop_listening(); });
}

RPCRDMA_API int rpcrdma_client_create(rpcrdma_engine* engine, const char* url,
                                      const rpcrdma_client_options* options,
                                      rpcrdma_client** client) {
  return create(client, [&] {
    return rpcrdma::client(unwrap(engine), required_text(url, "the URL"),
                           read_client_options(options));
  });
}

RPCRDMA_API void rpcrdma_client_destroy(rpcrdma_client* client) { destroy(client); }

RPCRDMA_API int rpcrdma_client_start_call(rpcrdma_client* client, uint32_t program,
                                          uint32_t version, uint32_t procedure,
                                          const rpcrdma_auth* credential, rpcrdma_message** call) {
  return create(call, [&] {
    return unwrap(client).start_call(program, version, procedure,
                                     credential == nullptr ? wire::auth{} : from_c(*credential));
  });
}

RPCRDMA_API int rpcrdma_client_call(rpcrdma_client* client, rpcrdma_message* call,
                                    const rpcrdma_call_options* options, rpcrdma_reply_fn* on_reply,
                                    void* user, uint64_t* id) {
  return guarded([&] {
    store_if_wanted(id, send_call(unwrap(client), call, options, reply_hook(on_reply, user)));
  });
}

RPCRDMA_API int rpcrdma_client_cancel(rpcrdma_client* client, uint64_t id) {
  return guarded([&] { unwrap(client).cancel(call_id{id}); });
}

RPCRDMA_API int rpcrdma_client_connection(const rpcrdma_client* client,
                                          rpcrdma_connection** connection) {
  return create(connection, [&] {
    const rpcrdma::connection link = unwrap(client).connection();
    return require_open(link);
  });
}

} // extern "C"
} // namespace rpcrdma::c
