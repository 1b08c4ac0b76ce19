/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCRDMA_RPCRDMA_H
#define RPCRDMA_RPCRDMA_H

/*
 * The C API of librpcrdma. These rules hold for every function, which states only what it adds.
 *
 * Errors.    An `int` result is 0 or an `rpcrdma_errc`; `rpcrdma_last_error` has the text. Any
 *            function may give BAD_OPTION, for a null handle, a null result pointer or a range out
 *            of bounds, and NO_MEMORY. One that fails sets a handle result to null, and never runs
 *            the callback that it was given.
 * Lifetimes. A handle that you get as a pointer to non-const, from a function or as a callback's
 *            argument, is yours: pass it to its `_destroy` once. Those accept null, and handles may
 *            be destroyed in any order. A pointer to const is borrowed; as a callback's argument it
 *            lasts until the callback returns. Strings and option structs are read during the call.
 * Threads.   Each section names its threads. "The engine's thread" is the one that calls
 *            `rpcrdma_engine_run` or `rpcrdma_engine_poll`. The library starts none.
 * Options.   Start from `{.size = sizeof options}`: a field left zero takes its default, and so
 * does a null struct. Later releases add fields at the end. A struct shorter than in the first
 *            release, or one that sets a field unknown to this library, is BAD_OPTION.
 */

#include <rpcrdma/export.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */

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

/* Every callback gets back the `user` pointer that came with it. */
typedef void rpcrdma_task_fn(void* user);

/* ---- Errors. Any thread. ---- */

/* The numbers are stable, and later releases may add more. */
enum rpcrdma_errc {
  RPCRDMA_OK = 0,

  /* Setting up. */
  RPCRDMA_ERR_BAD_ADDRESS = 1,    /* A URL does not parse, or its host does not resolve. */
  RPCRDMA_ERR_BAD_OPTION = 2,     /* An option or argument is null or out of range. */
  RPCRDMA_ERR_NO_DEVICE = 3,      /* No usable RDMA device has this address. */
  RPCRDMA_ERR_NO_ROUTE = 4,       /* The peer cannot be reached. */
  RPCRDMA_ERR_REFUSED = 5,        /* Nothing listens there, or the listener said no. */
  RPCRDMA_ERR_ADDRESS_IN_USE = 6, /* The port is taken. */
  RPCRDMA_ERR_NO_MEMORY = 7,      /* The heap, the budget or locked memory is spent. */
  RPCRDMA_ERR_UNSUPPORTED = 8,    /* The device or the adapter cannot do what was asked. */

  /* The connection is lost. */
  RPCRDMA_ERR_CLOSED = 20,              /* This side closed it, or it had ended before. */
  RPCRDMA_ERR_CONNECTION_LOST = 21,     /* The peer closed it, or the network broke. */
  RPCRDMA_ERR_DEVICE_REMOVED = 22,      /* The device went away. */
  RPCRDMA_ERR_ACCESS_VIOLATION = 23,    /* One side used a wrong key, range or direction. */
  RPCRDMA_ERR_PROTOCOL_VIOLATION = 24,  /* The peer broke a rule that ends the connection. */
  RPCRDMA_ERR_FABRIC_FAILURE = 25,      /* The device or the kernel failed an operation. */
  RPCRDMA_ERR_CREDENTIALS_CHANGED = 26, /* The engine's thread changed identity. */

  /* One call is lost. */
  RPCRDMA_ERR_TIMED_OUT = 40,     /* The deadline passed. */
  RPCRDMA_ERR_CANCELLED = 41,     /* The caller gave the call up. */
  RPCRDMA_ERR_TOO_LARGE = 42,     /* The message passes a limit, or the peer's room. */
  RPCRDMA_ERR_BAD_MESSAGE = 43,   /* The application's message is not an RPC message. */
  RPCRDMA_ERR_DUPLICATE_XID = 44, /* Another call with this XID still awaits its reply. */
  RPCRDMA_ERR_PEER_VERSION = 45,  /* The peer answered ERR_VERS. */
  RPCRDMA_ERR_PEER_CHUNK = 46,    /* The peer answered ERR_CHUNK. */
  RPCRDMA_ERR_BAD_REPLY = 47,     /* The reply's chunks do not match its results. */
  RPCRDMA_ERR_NO_BACKCHANNEL = 48 /* This connection cannot carry a callback now. */
};

/* Only the library makes these. A callback's error is null on success. */
typedef struct rpcrdma_error {
  const char* detail; /* Names the operation, the address or device, and the likely cause. */
  int code;           /* An `rpcrdma_errc`. */
  bool may_have_run;  /* The failed call had been sent: the server may have carried it out. */
} rpcrdma_error;

/* The calling thread's latest failure, valid until its next. Never null. */
RPCRDMA_API const rpcrdma_error* rpcrdma_last_error(void);

/* ---- Contexts: the devices, registered regions and memory budget of a process. Any thread. ----
 */

enum rpcrdma_log_level {
  RPCRDMA_LOG_DEBUG = 0,
  RPCRDMA_LOG_INFO = 1,
  RPCRDMA_LOG_WARNING = 2,
  RPCRDMA_LOG_ERROR = 3
};

typedef struct rpcrdma_context_options {
  size_t size;
  /* The most bytes that the pool maps, and the most that are registered: at least 64 KiB. By
   * default the pool has 256 MiB, and registrations also stay below RLIMIT_MEMLOCK. */
  size_t memory;
  /* Gets one line per event, on the thread of the engine concerned, until the last engine goes. */
  void (*log)(void* user, int level, const char* line);
  void* user;
} rpcrdma_context_options;

/* Opens nothing before the first connection or listener, so a daemon can fork first. */
RPCRDMA_API int rpcrdma_context_create(const rpcrdma_context_options* options,
                                       rpcrdma_context** context);
RPCRDMA_API void rpcrdma_context_destroy(rpcrdma_context* context);

/* Only the library makes these. The names are stable. */
typedef struct rpcrdma_counter {
  const char* name;
  const char* help;
  uint64_t value; /* Summed over the context's engines. */
  bool is_gauge;  /* It can fall. */
} rpcrdma_counter;
typedef void rpcrdma_counter_fn(void* user, const rpcrdma_counter* counter);

/* Calls `visit` for each counter before it returns. */
RPCRDMA_API int rpcrdma_context_counters(const rpcrdma_context* context, rpcrdma_counter_fn* visit,
                                         void* user);
/* One counter's value. BAD_OPTION for an unknown name. */
RPCRDMA_API int rpcrdma_context_count(const rpcrdma_context* context, const char* name,
                                      uint64_t* value);

/* ---- Engines: event loops. The engine's thread, except where a function says otherwise. ----
 *
 * Callbacks run inside `_run` and `_poll`, which a callback must not call in turn; nor may it
 * destroy the engine. The thread's credentials must never change once it has used rdma://. */

typedef struct rpcrdma_engine_options {
  size_t size;
  /* How long to go on polling after the last event, before sleeping. Negative: never sleep. */
  int64_t spin_us;
} rpcrdma_engine_options;

/* Any thread may create an engine, and any may destroy it while none drives it. That closes what
 * is open on it, and completes its calls. */
RPCRDMA_API int rpcrdma_engine_create(rpcrdma_context* context,
                                      const rpcrdma_engine_options* options,
                                      rpcrdma_engine** engine);
RPCRDMA_API void rpcrdma_engine_destroy(rpcrdma_engine* engine);

/* Handles events until `rpcrdma_engine_stop`. */
RPCRDMA_API int rpcrdma_engine_run(rpcrdma_engine* engine);
/* Handles one batch of events. As in poll(2), it waits for up to `timeout_ms`: not at all for 0,
 * and without limit if that is negative. `events` may be null. */
RPCRDMA_API int rpcrdma_engine_poll(rpcrdma_engine* engine, int timeout_ms, size_t* events);
/* For a loop of your own: readable whenever `rpcrdma_engine_poll` has work. The engine owns it. */
RPCRDMA_API int rpcrdma_engine_descriptor(rpcrdma_engine* engine, int* descriptor);
/* Ends the current `rpcrdma_engine_run`, or else the next. Any thread, and signal handlers. */
RPCRDMA_API int rpcrdma_engine_stop(rpcrdma_engine* engine);
/* Runs `task` on the engine's thread, later. Any thread. */
RPCRDMA_API int rpcrdma_engine_post(rpcrdma_engine* engine, rpcrdma_task_fn* task, void* user);

/* ---- Buffers: payload memory. Any thread. ----
 *
 * Messages and calls share a buffer's bytes, so its handle can be destroyed once it is handed on.
 */

/* Page-aligned memory from the pool, with arbitrary content. Never waits: NO_MEMORY instead. */
RPCRDMA_API int rpcrdma_buffer_create(rpcrdma_context* context, size_t size,
                                      rpcrdma_buffer** buffer);
/* Your own writable memory, registered once with each device that uses it. `on_release`, which may
 * be null, runs on the thread that drops the last use: only then may the memory be freed. */
RPCRDMA_API int rpcrdma_buffer_register(rpcrdma_context* context, void* memory, size_t size,
                                        rpcrdma_task_fn* on_release, void* user,
                                        rpcrdma_buffer** buffer);
/* Any memory. It stays valid and untouched until the call or reply that it is given to completes.
 */
RPCRDMA_API int rpcrdma_buffer_lend(void* memory, size_t size, rpcrdma_buffer** buffer);
RPCRDMA_API void rpcrdma_buffer_destroy(rpcrdma_buffer* buffer);
/* Where the bytes are. `size` may be null. */
RPCRDMA_API int rpcrdma_buffer_data(const rpcrdma_buffer* buffer, void** data, size_t* size);

/* ---- RPC headers (RFC 5531, section 9). The RFC fixes these structs: they carry no size. ---- */

typedef struct rpcrdma_auth {
  uint32_t flavor; /* 0 is AUTH_NONE, 1 AUTH_SYS, 6 RPCSEC_GSS. */
  uint32_t length; /* At most 400. */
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

/* The first six are the RFC's accept_stat; the last two deny the call. */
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
  int32_t status;       /* An `rpcrdma_reply_status`. */
  uint32_t low;         /* The lowest version, of either mismatch. */
  uint32_t high;        /* The highest. */
  uint32_t auth_status; /* The auth_stat of AUTH_ERROR. */
  rpcrdma_auth verifier;
} rpcrdma_reply_header;

/* ---- Messages: a whole RPC message, from its XID on. Any thread, one at a time. ---- */

/* An empty message, for an application that encodes RPC headers itself. */
RPCRDMA_API int rpcrdma_message_create(rpcrdma_message** message);
/* A message that starts with a header. BAD_MESSAGE for an auth body over 400 bytes. */
RPCRDMA_API int rpcrdma_message_create_call(const rpcrdma_call_header* header,
                                            rpcrdma_message** message);
RPCRDMA_API int rpcrdma_message_create_reply(const rpcrdma_reply_header* header,
                                             rpcrdma_message** message);
/* A second message with the same buffers and marks, which can go on any connection. */
RPCRDMA_API int rpcrdma_message_clone(const rpcrdma_message* original, rpcrdma_message** message);
RPCRDMA_API void rpcrdma_message_destroy(rpcrdma_message* message);

/* Copies bytes that are not the message's own. No round-up is added, here or by the next three. */
RPCRDMA_API int rpcrdma_message_append(rpcrdma_message* message, const void* bytes, size_t length);
RPCRDMA_API int rpcrdma_message_append_u32(rpcrdma_message* message, uint32_t value);
/* Shares a part of a buffer: no copy. */
RPCRDMA_API int rpcrdma_message_append_buffer(rpcrdma_message* message,
                                              const rpcrdma_buffer* buffer, size_t offset,
                                              size_t length);
/* Shares a range of another message, without its marks. */
RPCRDMA_API int rpcrdma_message_append_range(rpcrdma_message* message, const rpcrdma_message* other,
                                             size_t offset, size_t length);
/* Adds an XDR opaque<> that may be placed directly: length, marked payload, and round-up. */
RPCRDMA_API int rpcrdma_message_append_placeable(rpcrdma_message* message,
                                                 const rpcrdma_buffer* buffer, size_t offset,
                                                 size_t length);
/* Says that `length` bytes at `offset`, after any length word, may be placed directly. Marks go in
 * order, 4-aligned and apart, or this is BAD_MESSAGE. They take the place of the binding's. */
RPCRDMA_API int rpcrdma_message_mark(rpcrdma_message* message, size_t offset, size_t length);
/* In a reply, uses up the next Write chunk and places nothing: the mark of a failed READ. */
RPCRDMA_API int rpcrdma_message_mark_absent(rpcrdma_message* message);

RPCRDMA_API int rpcrdma_message_size(const rpcrdma_message* message, size_t* size);
/* These two give BAD_OPTION past the end, so they are safe with a peer's lengths. */
RPCRDMA_API int rpcrdma_message_read(const rpcrdma_message* message, size_t offset, void* to,
                                     size_t length);
RPCRDMA_API int rpcrdma_message_read_u32(const rpcrdma_message* message, size_t offset,
                                         uint32_t* value);
/* The bytes that lie together from `offset` on, with no copy; none at the very end. They last until
 * the message is changed or destroyed. */
RPCRDMA_API int rpcrdma_message_peek(const rpcrdma_message* message, size_t offset,
                                     const void** bytes, size_t* length);

/* ---- Bindings: what a protocol may place directly (RFC 8166, section 6). Any thread. ----
 *
 * With a binding, you hand over plain XDR and get plain XDR back. Clients and servers share it, so
 * its handle can be destroyed once they are created. */

/* NFS versions 2, 3, 4.0, 4.1 and 4.2 (RFC 8267). `unbounded_reply` bounds a reply that its call
 * does not, and those of other programs; 0 means 1 MiB and 8 KiB. */
RPCRDMA_API int rpcrdma_binding_create_nfs(size_t unbounded_reply, rpcrdma_binding** binding);

/* The walks run on every engine's thread at once, over a peer's unchecked bytes. */
typedef struct rpcrdma_binding_options {
  size_t size;
  /* Required. Walks a call's arguments. Returns the longest that the reply can be, with its RPC
   * header and without the expected results; or 0 if it fits inline. Under RPCSEC_GSS integrity or
   * privacy the arguments are wrapped: only bound the whole reply. */
  size_t (*walk_call)(void* user, const rpcrdma_call_header* call, rpcrdma_walk* arguments);
  /* Walks the results of a successful reply. The auth bodies in `call` are empty. */
  void (*walk_reply)(void* user, const rpcrdma_call_header* call, rpcrdma_walk* results);
  /* Runs on the thread that drops the last use of the binding. */
  rpcrdma_task_fn* on_release;
  void* user;
} rpcrdma_binding_options;

RPCRDMA_API int rpcrdma_binding_create(const rpcrdma_binding_options* options,
                                       rpcrdma_binding** binding);
RPCRDMA_API void rpcrdma_binding_destroy(rpcrdma_binding* binding);

/* A walk is a position in a message. It belongs to the library, and lasts for its callback. These
 * give BAD_MESSAGE once it has passed the end. The first three move it on. */
RPCRDMA_API int rpcrdma_walk_u32(rpcrdma_walk* walk, uint32_t* value);
/* Passes over `length` bytes and their round-up. */
RPCRDMA_API int rpcrdma_walk_skip(rpcrdma_walk* walk, size_t length);
/* The same for the content of an item that may be placed, whose length word has been read. */
RPCRDMA_API int rpcrdma_walk_item(rpcrdma_walk* walk, uint32_t length);
/* In a call: the reply may hold an item of up to `max_length` bytes that may be placed. */
RPCRDMA_API int rpcrdma_walk_expect_result(rpcrdma_walk* walk, uint32_t max_length);
/* In a call: what follows is unknown, so a server accepts Read chunks from here on unchecked. */
RPCRDMA_API int rpcrdma_walk_unknown(rpcrdma_walk* walk);
/* In a call: Linux servers misplace one of its results, so ask for a Long Reply instead. */
RPCRDMA_API int rpcrdma_walk_avoid_write_chunks(rpcrdma_walk* walk);
/* In a reply: an expected result is missing, because its operation failed. */
RPCRDMA_API int rpcrdma_walk_absent_result(rpcrdma_walk* walk);

/* ---- Calls. ---- */

enum rpcrdma_call_flags {
  RPCRDMA_CALL_REPEATABLE = 1, /* After a lost connection it may go again, with the same XID. */
  RPCRDMA_CALL_URGENT = 2      /* It goes ahead of others, and may use the reserved credit. */
};

typedef struct rpcrdma_call_options {
  size_t size;
  /* The longest that the reply can be, RPC header included, apart from `results`. By default the
   * binding decides; with no binding, the reply must fit inline. */
  size_t max_reply;
  /* Memory for the results that may be placed, in order, each as long as its result can be. With a
   * binding and none given, it comes from the pool. A short result may arrive inline all the same.
   */
  rpcrdma_buffer* const* results;
  size_t result_count;
  int32_t timeout_ms; /* The default is 60 s. Negative: no deadline. */
  uint32_t flags;     /* Of `rpcrdma_call_flags`. */
} rpcrdma_call_options;

/* Runs exactly once, on the engine's thread, and never inside the function that started the call.
 * By then the peer can no longer reach the call's memory. Just one of the two arguments is null. */
typedef void rpcrdma_reply_fn(void* user, const rpcrdma_error* error, rpcrdma_reply* reply);

/* ---- Replies. Any thread, one at a time. ---- */

RPCRDMA_API void rpcrdma_reply_destroy(rpcrdma_reply* reply);
/* The RPC header, and the offset of the results in the body; `results` may be null. The verifier
 * lasts until the reply is spliced or destroyed. */
RPCRDMA_API int rpcrdma_reply_get_header(const rpcrdma_reply* reply, rpcrdma_reply_header* header,
                                         size_t* results);
/* The RPC message, which lasts as long as the reply. */
RPCRDMA_API int rpcrdma_reply_body(const rpcrdma_reply* reply, const rpcrdma_message** body);
/* Write chunks carry no position, so with no binding the body lacks each result that was placed.
 * This says that the next one belongs at `offset`, after its length word, and puts it there with no
 * copy unless it came inline. BAD_REPLY if the body or the chunk does not agree with `length`:
 * give the reply up then. */
RPCRDMA_API int rpcrdma_reply_splice(rpcrdma_reply* reply, size_t offset, size_t length);

/* ---- Connections. Any thread, except where a function says otherwise. ----
 *
 * A handle stays valid after its connection, server and engine have gone. */

enum rpcrdma_registration {
  RPCRDMA_REGISTRATION_AUTO = 0,   /* Windows where the device has sound ones, else regions. */
  RPCRDMA_REGISTRATION_WINDOW = 1, /* Bind a type 2 memory window for each call. */
  RPCRDMA_REGISTRATION_REGION = 2  /* Register a memory region for each call. */
};

enum rpcrdma_connection_flags {
  RPCRDMA_CONNECTION_CRC = 1,                   /* On iwarp://, ask for MPA CRCs. */
  RPCRDMA_CONNECTION_NO_REMOTE_INVALIDATION = 2 /* Do not offer Send with Invalidate. */
};

/* What clients and servers have in common. Defaults are in brackets. */
typedef struct rpcrdma_connection_options {
  size_t size;
  size_t inline_size;             /* The longest Send: whole KiB, up to 256 KiB [4 KiB]. */
  size_t max_payload;             /* Up to 16 MiB [1 MiB]. Headers may add 64 KiB. */
  const char* source;             /* A client's local "host" or "host:port" [by the route]. */
  const rpcrdma_binding* binding; /* [none] */
  uint32_t credits;               /* Calls in flight: 2 to 1024 [64]. */
  uint32_t backchannel_credits;   /* Callbacks in flight: 1 to 64 [4]. */
  uint32_t registration;          /* An `rpcrdma_registration`. */
  uint32_t tos;                   /* IP type of service or RoCE traffic class: up to 255. */
  uint32_t connect_timeout_ms;    /* [10 s] */
  uint32_t flags;                 /* Of `rpcrdma_connection_flags`. */
} rpcrdma_connection_options;

/* Set `size`, as in an option struct. The pointers last as long as the handle. */
typedef struct rpcrdma_connection_info {
  size_t size;
  const struct sockaddr* local; /* AF_INET or AF_INET6. */
  const struct sockaddr* peer;
  const char* device;           /* Such as "mlx5_0"; "iwarp" for the embedded fabric. */
  size_t send_threshold;        /* The longest Send that this side may post. */
  size_t receive_threshold;     /* The longest Send that the peer may post. */
  uint32_t registration;        /* The `rpcrdma_registration` in use. */
  uint32_t credits;             /* How many forward calls may be in flight now. */
  uint32_t remote_invalidation; /* 1 if both sides agreed to it. */
  uint32_t is_open;             /* 1 or 0. */
} rpcrdma_connection_info;

/* A handle of your own to the same connection, to keep a borrowed one. */
RPCRDMA_API int rpcrdma_connection_clone(const rpcrdma_connection* original,
                                         rpcrdma_connection** connection);
/* Gives up the handle, and leaves the connection as it is. */
RPCRDMA_API void rpcrdma_connection_destroy(rpcrdma_connection* connection);
RPCRDMA_API int rpcrdma_connection_get_info(const rpcrdma_connection* connection,
                                            rpcrdma_connection_info* info);
/* Your own state, null at first. The engine's thread sets it, best in `on_connect`. `on_release`,
 * which may be null, gets `data` when that is replaced or the last handle or request has gone. */
RPCRDMA_API int rpcrdma_connection_set_data(const rpcrdma_connection* connection, void* data,
                                            rpcrdma_task_fn* on_release);
RPCRDMA_API int rpcrdma_connection_get_data(const rpcrdma_connection* connection, void** data);
/* Starts closing; replies that have not gone yet are lost. CLOSED if it has ended already. */
RPCRDMA_API int rpcrdma_connection_close(const rpcrdma_connection* connection);

/* Sends a callback from a server to a client that has said that it is ready (RFC 8167). Call and
 * reply must fit inline. Otherwise as `rpcrdma_client_call`. The engine's thread only. CLOSED on a
 * connection that has ended, and NO_BACKCHANNEL on a client's. */
RPCRDMA_API int rpcrdma_connection_call(const rpcrdma_connection* connection, rpcrdma_message* call,
                                        const rpcrdma_call_options* options,
                                        rpcrdma_reply_fn* on_reply, void* user, uint64_t* id);
/* Completes a callback with CANCELLED, unless it is over. The engine's thread only. CLOSED on a
 * connection that has ended. */
RPCRDMA_API int rpcrdma_connection_cancel(const rpcrdma_connection* connection, uint64_t id);

/* Hooks, on the thread of the connection's engine: before its first request, and after its last.
 * A client's `on_close` gets a null connection after an attempt to connect that failed. */
typedef void rpcrdma_connect_fn(void* user, const rpcrdma_connection* connection);
typedef void rpcrdma_close_fn(void* user, const rpcrdma_connection* connection,
                              const rpcrdma_error* why);

/* ---- Requests: a received call, and the duty to answer it. Any thread, one at a time. ----
 *
 * What a request lends lasts until it is answered, discarded or destroyed. After the first two, all
 * but `rpcrdma_request_destroy` give BAD_OPTION. */

/* Runs on the thread of the connection's engine. */
typedef void rpcrdma_request_fn(void* user, rpcrdma_request* request);
typedef void rpcrdma_done_fn(void* user, const rpcrdma_error* error);

/* Credits return only in replies, so this closes the connection of an unanswered request. */
RPCRDMA_API void rpcrdma_request_destroy(rpcrdma_request* request);
/* The RPC header, and the offset of the arguments in the body; `arguments` may be null. */
RPCRDMA_API int rpcrdma_request_get_header(const rpcrdma_request* request,
                                           rpcrdma_call_header* header, size_t* arguments);
/* The call's original XDR stream. The bytes of each Read chunk lie together. */
RPCRDMA_API int rpcrdma_request_body(const rpcrdma_request* request, const rpcrdma_message** body);
RPCRDMA_API int rpcrdma_request_connection(const rpcrdma_request* request,
                                           const rpcrdma_connection** connection);
/* The longest reply that the peer has room for, apart from results that go by Write chunks, and how
 * many of those it offered. `write_chunks` may be null. */
RPCRDMA_API int rpcrdma_request_reply_room(const rpcrdma_request* request, size_t* room,
                                           size_t* write_chunks);
/* How many bytes a Write chunk takes: 0 past the last. */
RPCRDMA_API int rpcrdma_request_write_chunk_room(const rpcrdma_request* request, size_t index,
                                                 size_t* room);
/* Page-aligned memory for the reply. What the peer has room for in chunks is reserved already. */
RPCRDMA_API int rpcrdma_request_reply_buffer(rpcrdma_request* request, size_t size,
                                             rpcrdma_buffer** buffer);
/* Sends a whole RPC reply, and leaves `answer` empty. One that does not fit the peer's room becomes
 * ERR_CHUNK. `on_done`, which may be null, runs once it has gone or cannot, and lent memory is free
 * again: on the engine's thread, or inside this call if the engine has just been destroyed.
 * CLOSED if the connection has ended; BAD_MESSAGE if the XID is not the call's. */
RPCRDMA_API int rpcrdma_request_reply(rpcrdma_request* request, rpcrdma_message* answer,
                                      rpcrdma_done_fn* on_done, void* user);
/* Sends no reply and keeps the connection: for a duplicate of a call that is being answered. */
RPCRDMA_API int rpcrdma_request_discard(rpcrdma_request* request);

/* ---- Servers: a listener and its connections. The engine's thread. ---- */

typedef struct rpcrdma_server_options {
  size_t size;
  const rpcrdma_connection_options* transport;
  /* Sees each connect request, on the listening engine's thread. Returns the engine that will own
   * the connection, of the same context, or null to refuse. By default the listener's takes all. */
  rpcrdma_engine* (*on_accept)(void* user, const struct sockaddr* peer);
  rpcrdma_connect_fn* on_connect;
  rpcrdma_close_fn* on_close;
  uint32_t max_connections;  /* Further peers are refused [4096]. */
  uint32_t stall_timeout_ms; /* Closes a connection whose transfers make no progress [30 s]. */
} rpcrdma_server_options;

/* Listens on `url`, "rdma://host[:port]" or "iwarp://host[:port]", and nowhere else. The hooks get
 * `user` too. BAD_ADDRESS, ADDRESS_IN_USE, NO_DEVICE or another error of setting up. */
RPCRDMA_API int rpcrdma_server_create(rpcrdma_engine* engine, const char* url,
                                      const rpcrdma_server_options* options,
                                      rpcrdma_request_fn* on_request, void* user,
                                      rpcrdma_server** server);
/* Frees the port and closes the connections. No callback starts afterwards, though one may still be
 * running on another engine's thread. */
RPCRDMA_API void rpcrdma_server_destroy(rpcrdma_server* server);
/* The URL with the real port. It lasts as long as the server. */
RPCRDMA_API int rpcrdma_server_address(const rpcrdma_server* server, const char** url);
/* Frees the port, and goes on serving the connections that are open. */
RPCRDMA_API int rpcrdma_server_stop_listening(rpcrdma_server* server);

/* ---- Clients: one connection to one server at a time. The engine's thread. ---- */

enum rpcrdma_client_flags {
  RPCRDMA_CLIENT_ANY_LAYOUT = 1,    /* Also send legal chunk layouts that Linux mishandles. */
  RPCRDMA_CLIENT_RESERVE_CREDIT = 2 /* Keep one credit for urgent calls. */
};

typedef struct rpcrdma_client_options {
  size_t size;
  const rpcrdma_connection_options* transport;
  /* Serves the server's callbacks (RFC 8167). By default they get "no such program". */
  rpcrdma_request_fn* on_callback;
  rpcrdma_connect_fn* on_connect;
  rpcrdma_close_fn* on_close;
  void* user;
  /* How often to connect again after a loss before waiting calls fail [10]. Negative: never. */
  int32_t reconnect_attempts;
  uint32_t reconnect_delay_ms;     /* Before the second attempt [100 ms]. It doubles... */
  uint32_t max_reconnect_delay_ms; /* ...up to this [5 s]. */
  uint32_t flags;                  /* Of `rpcrdma_client_flags`. */
} rpcrdma_client_options;

/* Looks the host up, which may block, and starts connecting. BAD_ADDRESS. Calls wait for the
 * connection; if the first one fails they fail with the cause, and the next call tries again. */
RPCRDMA_API int rpcrdma_client_create(rpcrdma_engine* engine, const char* url,
                                      const rpcrdma_client_options* options,
                                      rpcrdma_client** client);
/* Closes the connection, and completes what is left with CANCELLED: before it returns, or, from
 * inside a callback, before the engine's poll does. No hook runs any more. */
RPCRDMA_API void rpcrdma_client_destroy(rpcrdma_client* client);
/* A call's RPC header with a fresh XID, to append arguments to. `credential` may be null.
 * BAD_MESSAGE if that is over 400 bytes. */
RPCRDMA_API int rpcrdma_client_start_call(rpcrdma_client* client, uint32_t program,
                                          uint32_t version, uint32_t procedure,
                                          const rpcrdma_auth* credential, rpcrdma_message** call);
/* Sends a whole RPC call when a credit is free, and leaves `call` empty. `id`, which may be null,
 * gets a name to cancel it by. CLOSED if the engine is gone; other failures go to `on_reply`. */
RPCRDMA_API int rpcrdma_client_call(rpcrdma_client* client, rpcrdma_message* call,
                                    const rpcrdma_call_options* options, rpcrdma_reply_fn* on_reply,
                                    void* user, uint64_t* id);
/* Completes a call with CANCELLED, unless it is over. Giving up a sent call that has chunks, here
 * or by its deadline, closes the connection first: nothing less stops a transfer. */
RPCRDMA_API int rpcrdma_client_cancel(rpcrdma_client* client, uint64_t id);
/* A handle to the connection now in use. CLOSED if there is none. */
RPCRDMA_API int rpcrdma_client_connection(const rpcrdma_client* client,
                                          rpcrdma_connection** connection);

/* NOLINTEND(modernize-*,performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
