/* SPDX-License-Identifier: BSD-3-Clause */
/* This header as release 0.1 had it, without its comments. It never changes. */
#ifndef RPCRDMA_RPCRDMA_H
#define RPCRDMA_RPCRDMA_H
#include <rpcrdma/export.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#ifdef __cplusplus
extern "C" {
#endif
typedef struct rpcrdma_binding rpcrdma_binding;
typedef struct rpcrdma_buffer rpcrdma_buffer;
typedef struct rpcrdma_client rpcrdma_client;
typedef struct rpcrdma_connection rpcrdma_connection;
typedef struct rpcrdma_context rpcrdma_context;
typedef struct rpcrdma_engine rpcrdma_engine;
typedef struct rpcrdma_message rpcrdma_message;
typedef struct rpcrdma_reply rpcrdma_reply;
typedef struct rpcrdma_request rpcrdma_request;
typedef struct rpcrdma_server rpcrdma_server;
typedef struct rpcrdma_walk rpcrdma_walk;
typedef void rpcrdma_task_fn(void* user);
enum rpcrdma_errc {
  RPCRDMA_OK = 0,
  RPCRDMA_ERR_BAD_ADDRESS = 1,
  RPCRDMA_ERR_BAD_OPTION = 2,
  RPCRDMA_ERR_NO_DEVICE = 3,
  RPCRDMA_ERR_NO_ROUTE = 4,
  RPCRDMA_ERR_REFUSED = 5,
  RPCRDMA_ERR_ADDRESS_IN_USE = 6,
  RPCRDMA_ERR_NO_MEMORY = 7,
  RPCRDMA_ERR_UNSUPPORTED = 8,
  RPCRDMA_ERR_CLOSED = 20,
  RPCRDMA_ERR_CONNECTION_LOST = 21,
  RPCRDMA_ERR_DEVICE_REMOVED = 22,
  RPCRDMA_ERR_ACCESS_VIOLATION = 23,
  RPCRDMA_ERR_PROTOCOL_VIOLATION = 24,
  RPCRDMA_ERR_FABRIC_FAILURE = 25,
  RPCRDMA_ERR_CREDENTIALS_CHANGED = 26,
  RPCRDMA_ERR_TIMED_OUT = 40,
  RPCRDMA_ERR_CANCELLED = 41,
  RPCRDMA_ERR_TOO_LARGE = 42,
  RPCRDMA_ERR_BAD_MESSAGE = 43,
  RPCRDMA_ERR_DUPLICATE_XID = 44,
  RPCRDMA_ERR_PEER_VERSION = 45,
  RPCRDMA_ERR_PEER_CHUNK = 46,
  RPCRDMA_ERR_BAD_REPLY = 47,
  RPCRDMA_ERR_NO_BACKCHANNEL = 48
};
typedef struct rpcrdma_error {
  const char* detail;
  int code;
  bool may_have_run;
} rpcrdma_error;
RPCRDMA_API const rpcrdma_error* rpcrdma_last_error(void);
enum rpcrdma_log_level {
  RPCRDMA_LOG_DEBUG = 0,
  RPCRDMA_LOG_INFO = 1,
  RPCRDMA_LOG_WARNING = 2,
  RPCRDMA_LOG_ERROR = 3
};
typedef struct rpcrdma_context_options {
  size_t size;
  size_t memory;
  void (*log)(void* user, int level, const char* line);
  void* user;
} rpcrdma_context_options;
RPCRDMA_API int rpcrdma_context_create(const rpcrdma_context_options* options,
                                       rpcrdma_context** context);
RPCRDMA_API void rpcrdma_context_destroy(rpcrdma_context* context);
typedef struct rpcrdma_counter {
  const char* name;
  const char* help;
  uint64_t value;
  bool is_gauge;
} rpcrdma_counter;
typedef void rpcrdma_counter_fn(void* user, const rpcrdma_counter* counter);
RPCRDMA_API int rpcrdma_context_counters(const rpcrdma_context* context, rpcrdma_counter_fn* visit,
                                         void* user);
RPCRDMA_API int rpcrdma_context_count(const rpcrdma_context* context, const char* name,
                                      uint64_t* value);
typedef struct rpcrdma_engine_options {
  size_t size;
  int64_t spin_us;
} rpcrdma_engine_options;
RPCRDMA_API int rpcrdma_engine_create(rpcrdma_context* context,
                                      const rpcrdma_engine_options* options,
                                      rpcrdma_engine** engine);
RPCRDMA_API void rpcrdma_engine_destroy(rpcrdma_engine* engine);
RPCRDMA_API int rpcrdma_engine_run(rpcrdma_engine* engine);
RPCRDMA_API int rpcrdma_engine_poll(rpcrdma_engine* engine, int timeout_ms, size_t* events);
RPCRDMA_API int rpcrdma_engine_descriptor(rpcrdma_engine* engine, int* descriptor);
RPCRDMA_API int rpcrdma_engine_stop(rpcrdma_engine* engine);
RPCRDMA_API int rpcrdma_engine_post(rpcrdma_engine* engine, rpcrdma_task_fn* task, void* user);
RPCRDMA_API int rpcrdma_buffer_create(rpcrdma_context* context, size_t size,
                                      rpcrdma_buffer** buffer);
RPCRDMA_API int rpcrdma_buffer_register(rpcrdma_context* context, void* memory, size_t size,
                                        rpcrdma_task_fn* on_release, void* user,
                                        rpcrdma_buffer** buffer);
RPCRDMA_API int rpcrdma_buffer_lend(void* memory, size_t size, rpcrdma_buffer** buffer);
RPCRDMA_API void rpcrdma_buffer_destroy(rpcrdma_buffer* buffer);
RPCRDMA_API int rpcrdma_buffer_data(const rpcrdma_buffer* buffer, void** data, size_t* size);
typedef struct rpcrdma_auth {
  uint32_t flavor;
  uint32_t length;
  const void* body;
} rpcrdma_auth;
typedef struct rpcrdma_call_header {
  uint32_t xid;
  uint32_t program;
  uint32_t version;
  uint32_t procedure;
  rpcrdma_auth credential;
  rpcrdma_auth verifier;
} rpcrdma_call_header;
enum rpcrdma_reply_status {
  RPCRDMA_REPLY_SUCCESS = 0,
  RPCRDMA_REPLY_PROG_UNAVAIL = 1,
  RPCRDMA_REPLY_PROG_MISMATCH = 2,
  RPCRDMA_REPLY_PROC_UNAVAIL = 3,
  RPCRDMA_REPLY_GARBAGE_ARGS = 4,
  RPCRDMA_REPLY_SYSTEM_ERR = 5,
  RPCRDMA_REPLY_RPC_MISMATCH = -1,
  RPCRDMA_REPLY_AUTH_ERROR = -2
};
typedef struct rpcrdma_reply_header {
  uint32_t xid;
  int32_t status;
  uint32_t low;
  uint32_t high;
  uint32_t auth_status;
  rpcrdma_auth verifier;
} rpcrdma_reply_header;
RPCRDMA_API int rpcrdma_message_create(rpcrdma_message** message);
RPCRDMA_API int rpcrdma_message_create_call(const rpcrdma_call_header* header,
                                            rpcrdma_message** message);
RPCRDMA_API int rpcrdma_message_create_reply(const rpcrdma_reply_header* header,
                                             rpcrdma_message** message);
RPCRDMA_API int rpcrdma_message_clone(const rpcrdma_message* original, rpcrdma_message** message);
RPCRDMA_API void rpcrdma_message_destroy(rpcrdma_message* message);
RPCRDMA_API int rpcrdma_message_append(rpcrdma_message* message, const void* bytes, size_t length);
RPCRDMA_API int rpcrdma_message_append_u32(rpcrdma_message* message, uint32_t value);
RPCRDMA_API int rpcrdma_message_append_buffer(rpcrdma_message* message,
                                              const rpcrdma_buffer* buffer, size_t offset,
                                              size_t length);
RPCRDMA_API int rpcrdma_message_append_range(rpcrdma_message* message, const rpcrdma_message* other,
                                             size_t offset, size_t length);
RPCRDMA_API int rpcrdma_message_append_placeable(rpcrdma_message* message,
                                                 const rpcrdma_buffer* buffer, size_t offset,
                                                 size_t length);
RPCRDMA_API int rpcrdma_message_mark(rpcrdma_message* message, size_t offset, size_t length);
RPCRDMA_API int rpcrdma_message_mark_absent(rpcrdma_message* message);
RPCRDMA_API int rpcrdma_message_size(const rpcrdma_message* message, size_t* size);
RPCRDMA_API int rpcrdma_message_read(const rpcrdma_message* message, size_t offset, void* to,
                                     size_t length);
RPCRDMA_API int rpcrdma_message_read_u32(const rpcrdma_message* message, size_t offset,
                                         uint32_t* value);
RPCRDMA_API int rpcrdma_message_peek(const rpcrdma_message* message, size_t offset,
                                     const void** bytes, size_t* length);
RPCRDMA_API int rpcrdma_binding_create_nfs(size_t unbounded_reply, rpcrdma_binding** binding);
typedef struct rpcrdma_binding_options {
  size_t size;
  size_t (*walk_call)(void* user, const rpcrdma_call_header* call, rpcrdma_walk* arguments);
  void (*walk_reply)(void* user, const rpcrdma_call_header* call, rpcrdma_walk* results);
  rpcrdma_task_fn* on_release;
  void* user;
} rpcrdma_binding_options;
RPCRDMA_API int rpcrdma_binding_create(const rpcrdma_binding_options* options,
                                       rpcrdma_binding** binding);
RPCRDMA_API void rpcrdma_binding_destroy(rpcrdma_binding* binding);
RPCRDMA_API int rpcrdma_walk_u32(rpcrdma_walk* walk, uint32_t* value);
RPCRDMA_API int rpcrdma_walk_skip(rpcrdma_walk* walk, size_t length);
RPCRDMA_API int rpcrdma_walk_item(rpcrdma_walk* walk, uint32_t length);
RPCRDMA_API int rpcrdma_walk_expect_result(rpcrdma_walk* walk, uint32_t max_length);
RPCRDMA_API int rpcrdma_walk_unknown(rpcrdma_walk* walk);
RPCRDMA_API int rpcrdma_walk_avoid_write_chunks(rpcrdma_walk* walk);
RPCRDMA_API int rpcrdma_walk_absent_result(rpcrdma_walk* walk);
enum rpcrdma_call_flags { RPCRDMA_CALL_REPEATABLE = 1, RPCRDMA_CALL_URGENT = 2 };
typedef struct rpcrdma_call_options {
  size_t size;
  size_t max_reply;
  rpcrdma_buffer* const* results;
  size_t result_count;
  int32_t timeout_ms;
  uint32_t flags;
} rpcrdma_call_options;
typedef void rpcrdma_reply_fn(void* user, const rpcrdma_error* error, rpcrdma_reply* reply);
RPCRDMA_API void rpcrdma_reply_destroy(rpcrdma_reply* reply);
RPCRDMA_API int rpcrdma_reply_get_header(const rpcrdma_reply* reply, rpcrdma_reply_header* header,
                                         size_t* results);
RPCRDMA_API int rpcrdma_reply_body(const rpcrdma_reply* reply, const rpcrdma_message** body);
RPCRDMA_API int rpcrdma_reply_splice(rpcrdma_reply* reply, size_t offset, size_t length);
enum rpcrdma_registration {
  RPCRDMA_REGISTRATION_AUTO = 0,
  RPCRDMA_REGISTRATION_WINDOW = 1,
  RPCRDMA_REGISTRATION_REGION = 2
};
enum rpcrdma_connection_flags {
  RPCRDMA_CONNECTION_CRC = 1,
  RPCRDMA_CONNECTION_NO_REMOTE_INVALIDATION = 2
};
typedef struct rpcrdma_connection_options {
  size_t size;
  size_t inline_size;
  size_t max_payload;
  const char* source;
  const rpcrdma_binding* binding;
  uint32_t credits;
  uint32_t backchannel_credits;
  uint32_t registration;
  uint32_t tos;
  uint32_t connect_timeout_ms;
  uint32_t flags;
} rpcrdma_connection_options;
typedef struct rpcrdma_connection_info {
  size_t size;
  const struct sockaddr* local;
  const struct sockaddr* peer;
  const char* device;
  size_t send_threshold;
  size_t receive_threshold;
  uint32_t registration;
  uint32_t credits;
  uint32_t remote_invalidation;
  uint32_t is_open;
} rpcrdma_connection_info;
RPCRDMA_API int rpcrdma_connection_clone(const rpcrdma_connection* original,
                                         rpcrdma_connection** connection);
RPCRDMA_API void rpcrdma_connection_destroy(rpcrdma_connection* connection);
RPCRDMA_API int rpcrdma_connection_get_info(const rpcrdma_connection* connection,
                                            rpcrdma_connection_info* info);
RPCRDMA_API int rpcrdma_connection_set_data(const rpcrdma_connection* connection, void* data,
                                            rpcrdma_task_fn* on_release);
RPCRDMA_API int rpcrdma_connection_get_data(const rpcrdma_connection* connection, void** data);
RPCRDMA_API int rpcrdma_connection_close(const rpcrdma_connection* connection);
RPCRDMA_API int rpcrdma_connection_call(const rpcrdma_connection* connection, rpcrdma_message* call,
                                        const rpcrdma_call_options* options,
                                        rpcrdma_reply_fn* on_reply, void* user, uint64_t* id);
RPCRDMA_API int rpcrdma_connection_cancel(const rpcrdma_connection* connection, uint64_t id);
typedef void rpcrdma_connect_fn(void* user, const rpcrdma_connection* connection);
typedef void rpcrdma_close_fn(void* user, const rpcrdma_connection* connection,
                              const rpcrdma_error* why);
typedef void rpcrdma_request_fn(void* user, rpcrdma_request* request);
typedef void rpcrdma_done_fn(void* user, const rpcrdma_error* error);
RPCRDMA_API void rpcrdma_request_destroy(rpcrdma_request* request);
RPCRDMA_API int rpcrdma_request_get_header(const rpcrdma_request* request,
                                           rpcrdma_call_header* header, size_t* arguments);
RPCRDMA_API int rpcrdma_request_body(const rpcrdma_request* request, const rpcrdma_message** body);
RPCRDMA_API int rpcrdma_request_connection(const rpcrdma_request* request,
                                           const rpcrdma_connection** connection);
RPCRDMA_API int rpcrdma_request_reply_room(const rpcrdma_request* request, size_t* room,
                                           size_t* write_chunks);
RPCRDMA_API int rpcrdma_request_write_chunk_room(const rpcrdma_request* request, size_t index,
                                                 size_t* room);
RPCRDMA_API int rpcrdma_request_reply_buffer(rpcrdma_request* request, size_t size,
                                             rpcrdma_buffer** buffer);
RPCRDMA_API int rpcrdma_request_reply(rpcrdma_request* request, rpcrdma_message* answer,
                                      rpcrdma_done_fn* on_done, void* user);
RPCRDMA_API int rpcrdma_request_discard(rpcrdma_request* request);
typedef struct rpcrdma_server_options {
  size_t size;
  const rpcrdma_connection_options* transport;
  rpcrdma_engine* (*on_accept)(void* user, const struct sockaddr* peer);
  rpcrdma_connect_fn* on_connect;
  rpcrdma_close_fn* on_close;
  uint32_t max_connections;
  uint32_t stall_timeout_ms;
} rpcrdma_server_options;
RPCRDMA_API int rpcrdma_server_create(rpcrdma_engine* engine, const char* url,
                                      const rpcrdma_server_options* options,
                                      rpcrdma_request_fn* on_request, void* user,
                                      rpcrdma_server** server);
RPCRDMA_API void rpcrdma_server_destroy(rpcrdma_server* server);
RPCRDMA_API int rpcrdma_server_address(const rpcrdma_server* server, const char** url);
RPCRDMA_API int rpcrdma_server_stop_listening(rpcrdma_server* server);
enum rpcrdma_client_flags { RPCRDMA_CLIENT_ANY_LAYOUT = 1, RPCRDMA_CLIENT_RESERVE_CREDIT = 2 };
typedef struct rpcrdma_client_options {
  size_t size;
  const rpcrdma_connection_options* transport;
  rpcrdma_request_fn* on_callback;
  rpcrdma_connect_fn* on_connect;
  rpcrdma_close_fn* on_close;
  void* user;
  int32_t reconnect_attempts;
  uint32_t reconnect_delay_ms;
  uint32_t max_reconnect_delay_ms;
  uint32_t flags;
} rpcrdma_client_options;
RPCRDMA_API int rpcrdma_client_create(rpcrdma_engine* engine, const char* url,
                                      const rpcrdma_client_options* options,
                                      rpcrdma_client** client);
RPCRDMA_API void rpcrdma_client_destroy(rpcrdma_client* client);
RPCRDMA_API int rpcrdma_client_start_call(rpcrdma_client* client, uint32_t program,
                                          uint32_t version, uint32_t procedure,
                                          const rpcrdma_auth* credential, rpcrdma_message** call);
RPCRDMA_API int rpcrdma_client_call(rpcrdma_client* client, rpcrdma_message* call,
                                    const rpcrdma_call_options* options, rpcrdma_reply_fn* on_reply,
                                    void* user, uint64_t* id);
RPCRDMA_API int rpcrdma_client_cancel(rpcrdma_client* client, uint64_t id);
RPCRDMA_API int rpcrdma_client_connection(const rpcrdma_client* client,
                                          rpcrdma_connection** connection);
#ifdef __cplusplus
}
#endif
#endif
