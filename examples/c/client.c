/* SPDX-License-Identifier: BSD-3-Clause */

/* A client of c_server. Argument and result are both placed directly, as the two have agreed.
 *
 *   c_client iwarp://127.0.0.1:7001 FILE >REVERSED
 */
#include <rpcrdma/rpcrdma.h>

#include <err.h>
#include <stdio.h>

enum { PROGRAM = 0x20004952, VERSION = 1, REVERSE = 1, MAX_LENGTH = 1 << 20 };

static void must(int result) {
  if (result != 0)
    errx(1, "%s", rpcrdma_last_error()->detail);
}

static size_t read_file(const char* path, const rpcrdma_buffer* buffer) {
  void* bytes = NULL;
  must(rpcrdma_buffer_data(buffer, &bytes, NULL));
  FILE* file = fopen(path, "rb");
  const size_t length = file == NULL ? 0 : fread(bytes, 1, MAX_LENGTH, file);
  if (file == NULL || ferror(file))
    err(1, "%s", path);
  if (fgetc(file) != EOF)
    errx(1, "%s is longer than %d bytes", path, MAX_LENGTH);
  fclose(file);
  return length;
}

static void print_range(const rpcrdma_message* body, size_t offset, size_t left) {
  while (left > 0) {
    const void* bytes = NULL;
    size_t length = 0;
    must(rpcrdma_message_peek(body, offset, &bytes, &length));
    length = length < left ? length : left;
    if (fwrite(bytes, length, 1, stdout) != 1 || fflush(stdout) != 0)
      err(1, "standard output");
    offset += length;
    left -= length;
  }
}

static void on_reply(void* engine, const rpcrdma_error* error, rpcrdma_reply* reply) {
  if (error != NULL)
    errx(1, "%s", error->detail);
  rpcrdma_reply_header header;
  size_t results = 0;
  must(rpcrdma_reply_get_header(reply, &header, &results));
  if (header.status != RPCRDMA_REPLY_SUCCESS)
    errx(1, "the server refused the call, with status %d", header.status);

  const rpcrdma_message* body = NULL;
  uint32_t length = 0;
  must(rpcrdma_reply_body(reply, &body));
  must(rpcrdma_message_read_u32(body, results, &length));
  must(rpcrdma_reply_splice(reply, results + 4, length));
  print_range(body, results + 4, length);

  rpcrdma_reply_destroy(reply);
  rpcrdma_engine_stop(engine);
}

int main(int argc, char** argv) {
  if (argc != 3)
    errx(2, "usage: c_client URL FILE");
  rpcrdma_context* context = NULL;
  rpcrdma_engine* engine = NULL;
  rpcrdma_client* client = NULL;
  rpcrdma_buffer* argument = NULL;
  rpcrdma_buffer* result = NULL;
  must(rpcrdma_context_create(NULL, &context));
  must(rpcrdma_engine_create(context, NULL, &engine));
  must(rpcrdma_client_create(engine, argv[1], NULL, &client));
  must(rpcrdma_buffer_create(context, MAX_LENGTH, &argument));
  must(rpcrdma_buffer_create(context, MAX_LENGTH, &result));
  const size_t length = read_file(argv[2], argument);

  const rpcrdma_call_options options = {
      .size = sizeof options, .results = &result, .result_count = 1};
  rpcrdma_message* call = NULL;
  must(rpcrdma_client_start_call(client, PROGRAM, VERSION, REVERSE, NULL, &call));
  must(rpcrdma_message_append_placeable(call, argument, 0, length));
  must(rpcrdma_client_call(client, call, &options, on_reply, engine, NULL));
  must(rpcrdma_engine_run(engine));

  rpcrdma_message_destroy(call);
  rpcrdma_buffer_destroy(result);
  rpcrdma_buffer_destroy(argument);
  rpcrdma_client_destroy(client);
  rpcrdma_engine_destroy(engine);
  rpcrdma_context_destroy(context);
  return 0;
}
