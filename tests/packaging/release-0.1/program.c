/* SPDX-License-Identifier: BSD-3-Clause */

/* A program of release 0.1, which passes every struct of that release to the library. Each one ends
 * where an unmapped page begins, so a library that reads or writes a longer struct crashes. */
#include <rpcrdma/tirpc.h>

#include <err.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PROGRAM = 0x20004955, INLINE_SIZE = 2048, CREDITS = 8, PAYLOAD = 100000 };

#define EXPECT(claim) ((claim) ? (void)0 : errx(1, "%s: %s", #claim, rpcrdma_last_error()->detail))
#define MUST(call) EXPECT((call) == 0)
#define AT_EDGE(type, ...) ((type*)at_edge(&(type){__VA_ARGS__}, sizeof(type)))
#define SIZED(type, ...) AT_EDGE(type, .size = sizeof(type), __VA_ARGS__)

static rpcrdma_engine* engine;
static char payload[PAYLOAD];
static int connects, walks, replies;

static void* at_edge(const void* value, size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0)
    err(1, "mmap");
  return memcpy(pages + page - size, value, size);
}

static size_t walk_call(void* count, const rpcrdma_call_header* call, rpcrdma_walk* arguments) {
  uint32_t length = 0;
  EXPECT(call->program == PROGRAM);
  MUST(rpcrdma_walk_u32(arguments, &length));
  MUST(rpcrdma_walk_item(arguments, length));
  ++*(int*)count;
  return 0;
}

static void on_connect(void* count, const rpcrdma_connection* connection) {
  rpcrdma_connection_info* info = SIZED(rpcrdma_connection_info, .is_open = 0);
  MUST(rpcrdma_connection_get_info(connection, info));
  EXPECT(info->size == sizeof *info && strcmp(info->device, "iwarp") == 0);
  EXPECT(info->send_threshold == INLINE_SIZE && info->is_open == 1);
  ++*(int*)count;
}

/* Returns the arguments as the results. */
static void on_request(void* user, rpcrdma_request* request) {
  rpcrdma_call_header* call = AT_EDGE(rpcrdma_call_header, .xid = 0);
  const rpcrdma_message* body = NULL;
  rpcrdma_message* answer = NULL;
  size_t arguments = 0;
  EXPECT(user == &connects);
  MUST(rpcrdma_request_get_header(request, call, &arguments));
  EXPECT(call->procedure == 7 && call->credential.length == 4);
  MUST(rpcrdma_request_body(request, &body));
  MUST(rpcrdma_message_create_reply(AT_EDGE(rpcrdma_reply_header, .xid = call->xid), &answer));
  MUST(rpcrdma_message_append_range(answer, body, arguments, 4 + PAYLOAD));
  MUST(rpcrdma_request_reply(request, answer, NULL, NULL));
  rpcrdma_message_destroy(answer);
  rpcrdma_request_destroy(request);
}

static void on_reply(void* count, const rpcrdma_error* error, rpcrdma_reply* reply) {
  static char returned[PAYLOAD];
  rpcrdma_reply_header* header = AT_EDGE(rpcrdma_reply_header, .status = -1);
  const rpcrdma_message* body = NULL;
  size_t results = 0;
  if (error != NULL)
    errx(1, "%s", error->detail);
  MUST(rpcrdma_reply_get_header(reply, header, &results));
  MUST(rpcrdma_reply_body(reply, &body));
  MUST(rpcrdma_message_read(body, results + 4, returned, PAYLOAD));
  EXPECT(header->status == RPCRDMA_REPLY_SUCCESS && memcmp(returned, payload, PAYLOAD) == 0);
  ++*(int*)count;
  rpcrdma_reply_destroy(reply);
  rpcrdma_engine_stop(engine);
}

static void on_counter(void* chunks, const rpcrdma_counter* counter) {
  if (strcmp(counter->name, "read_chunks") == 0 && !counter->is_gauge)
    *(uint64_t*)chunks = counter->value;
}

static void use_the_c_api(rpcrdma_context* context) {
  rpcrdma_binding* binding = NULL;
  rpcrdma_server* server = NULL;
  rpcrdma_client* client = NULL;
  rpcrdma_message* call = NULL;
  const char* url = NULL;
  uint64_t chunks = 0;
  MUST(rpcrdma_engine_create(context, SIZED(rpcrdma_engine_options, .spin_us = 10), &engine));
  MUST(rpcrdma_binding_create(
      SIZED(rpcrdma_binding_options, .walk_call = walk_call, .user = &walks), &binding));
  const rpcrdma_connection_options* transport =
      SIZED(rpcrdma_connection_options, .inline_size = INLINE_SIZE, .binding = binding,
            .credits = CREDITS, .flags = RPCRDMA_CONNECTION_CRC);
  MUST(rpcrdma_server_create(engine, "iwarp://127.0.0.1:0",
                             SIZED(rpcrdma_server_options, .transport = transport,
                                   .on_connect = on_connect, .stall_timeout_ms = 60000),
                             on_request, &connects, &server));
  MUST(rpcrdma_server_address(server, &url));
  MUST(rpcrdma_client_create(engine, url,
                             SIZED(rpcrdma_client_options, .transport = transport,
                                   .on_connect = on_connect, .user = &connects,
                                   .flags = RPCRDMA_CLIENT_RESERVE_CREDIT),
                             &client));

  for (size_t index = 0; index < PAYLOAD; ++index)
    payload[index] = (char)(index % 251);
  MUST(rpcrdma_client_start_call(client, PROGRAM, 1, 7,
                                 AT_EDGE(rpcrdma_auth, .flavor = 1, .length = 4, .body = "0.1."),
                                 &call));
  MUST(rpcrdma_message_append_u32(call, PAYLOAD));
  MUST(rpcrdma_message_append(call, payload, PAYLOAD));
  MUST(rpcrdma_client_call(
      client, call,
      SIZED(rpcrdma_call_options, .max_reply = PAYLOAD + 28, .flags = RPCRDMA_CALL_URGENT),
      on_reply, &replies, NULL));
  MUST(rpcrdma_engine_run(engine));
  MUST(rpcrdma_context_counters(context, on_counter, &chunks));
  EXPECT(connects == 2 && walks == 2 && replies == 1 && chunks > 0);
  EXPECT(rpcrdma_client_create(engine, "ftp://", NULL, &(rpcrdma_client*){NULL}) != 0 &&
         rpcrdma_last_error()->code == RPCRDMA_ERR_BAD_ADDRESS);

  rpcrdma_message_destroy(call);
  rpcrdma_client_destroy(client);
  rpcrdma_server_destroy(server);
  rpcrdma_binding_destroy(binding);
  rpcrdma_engine_destroy(engine);
}

static void use_the_adapter(rpcrdma_context* context) {
  const rpcrdma_tirpc_options* options =
      SIZED(rpcrdma_tirpc_options, .context = context, .max_reply = 100);
  SVCXPRT* server = rpcrdma_svc_create("iwarp://127.0.0.1:0", options);
  EXPECT(server != NULL);
  CLIENT* client = rpcrdma_clnt_create(server->xp_tp, PROGRAM, 1, options);
  EXPECT(client != NULL);
  clnt_destroy(client);
  svc_destroy(server);
  EXPECT(rpcrdma_svc_create(NULL, options) == NULL &&
         rpcrdma_last_error()->code == RPCRDMA_ERR_BAD_OPTION);
}

int main(void) {
  rpcrdma_context* context = NULL;
  MUST(rpcrdma_context_create(SIZED(rpcrdma_context_options, .memory = 64 << 20), &context));
  use_the_c_api(context);
  use_the_adapter(context);
  rpcrdma_context_destroy(context);
  return 0;
}
