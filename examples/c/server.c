/* SPDX-License-Identifier: BSD-3-Clause */

/* A server with an epoll loop and worker threads of its own. It serves examples/rpcgen/reverse.x.
 *
 *   c_server iwarp://127.0.0.1:7001
 */
#include <rpcrdma/rpcrdma.h>

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { PROGRAM = 0x20004952, VERSION = 1, REVERSE = 1, WORKERS = 4 };

/* The workers' queue. Credits bound its length. */
struct job {
  rpcrdma_request* request;
  struct job* next;
};

struct queue {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  struct job* first;
  struct job** end;
  bool closed;
};

/* Runs in the loop's thread, and must not block it. */
static void on_request(void* user, rpcrdma_request* request) {
  struct queue* queue = user;
  struct job* job = malloc(sizeof *job);
  if (job == NULL) {
    rpcrdma_request_destroy(request); /* This closes the connection, so the client will know. */
    return;
  }
  *job = (struct job){request, NULL};
  pthread_mutex_lock(&queue->mutex);
  *queue->end = job;
  queue->end = &job->next;
  pthread_cond_signal(&queue->changed);
  pthread_mutex_unlock(&queue->mutex);
}

/* Waits for a request. Null once the queue is closed and empty. */
static rpcrdma_request* next_request(struct queue* queue) {
  pthread_mutex_lock(&queue->mutex);
  while (queue->first == NULL && !queue->closed)
    pthread_cond_wait(&queue->changed, &queue->mutex);
  struct job* job = queue->first;
  if (job != NULL) {
    queue->first = job->next;
    if (queue->first == NULL)
      queue->end = &queue->first;
  }
  pthread_mutex_unlock(&queue->mutex);

  rpcrdma_request* request = job == NULL ? NULL : job->request;
  free(job);
  return request;
}

static void close_queue(struct queue* queue) {
  pthread_mutex_lock(&queue->mutex);
  queue->closed = true;
  pthread_cond_broadcast(&queue->changed);
  pthread_mutex_unlock(&queue->mutex);
}

/* The service. */

struct blob {
  const rpcrdma_message* body;
  size_t offset;
  uint32_t length;
};

/* Finds the argument, and gives the reply's status. */
static int check_call(const rpcrdma_call_header* call, struct blob* argument) {
  if (call->program != PROGRAM)
    return RPCRDMA_REPLY_PROG_UNAVAIL;
  if (call->version != VERSION)
    return RPCRDMA_REPLY_PROG_MISMATCH;
  if (call->procedure != REVERSE)
    return call->procedure == 0 ? RPCRDMA_REPLY_SUCCESS : RPCRDMA_REPLY_PROC_UNAVAIL;

  size_t size = 0;
  rpcrdma_message_size(argument->body, &size);
  if (rpcrdma_message_read_u32(argument->body, argument->offset, &argument->length) != 0)
    return RPCRDMA_REPLY_GARBAGE_ARGS;
  argument->offset += 4;
  return argument->length <= size - argument->offset ? RPCRDMA_REPLY_SUCCESS
                                                     : RPCRDMA_REPLY_GARBAGE_ARGS;
}

static void reverse(char* bytes, size_t length) {
  for (size_t at = 0; at < length / 2; at++) {
    const char first = bytes[at];
    bytes[at] = bytes[length - 1 - at];
    bytes[length - 1 - at] = first;
  }
}

static bool append_result(rpcrdma_request* request, const struct blob* argument,
                          rpcrdma_message* reply) {
  rpcrdma_buffer* result = NULL;
  void* bytes = NULL;
  bool ok = rpcrdma_request_reply_buffer(request, argument->length, &result) == 0 &&
            rpcrdma_buffer_data(result, &bytes, NULL) == 0 &&
            rpcrdma_message_read(argument->body, argument->offset, bytes, argument->length) == 0;
  if (ok) {
    reverse(bytes, argument->length);
    ok = rpcrdma_message_append_placeable(reply, result, 0, argument->length) == 0;
  }
  rpcrdma_buffer_destroy(result);
  return ok;
}

/* Runs in a worker's thread. */
static void serve(rpcrdma_request* request) {
  rpcrdma_call_header call;
  struct blob argument = {0};
  rpcrdma_request_get_header(request, &call, &argument.offset);
  rpcrdma_request_body(request, &argument.body);

  const rpcrdma_reply_header header = {
      .xid = call.xid, .status = check_call(&call, &argument), .low = VERSION, .high = VERSION};
  const bool has_result = header.status == RPCRDMA_REPLY_SUCCESS && call.procedure == REVERSE;
  rpcrdma_message* reply = NULL;
  if (rpcrdma_message_create_reply(&header, &reply) != 0 ||
      (has_result && !append_result(request, &argument, reply)) ||
      rpcrdma_request_reply(request, reply, NULL, NULL) != 0)
    warnx("no reply: %s", rpcrdma_last_error()->detail);
  rpcrdma_message_destroy(reply);
  rpcrdma_request_destroy(request);
}

static void* work(void* queue) {
  for (rpcrdma_request* request; (request = next_request(queue)) != NULL;)
    serve(request);
  return NULL;
}

/* The loop. */

static void must(int result) {
  if (result != 0)
    errx(1, "%s", rpcrdma_last_error()->detail);
}

static void on_log(void* user, int level, const char* line) {
  (void)user;
  if (level >= RPCRDMA_LOG_WARNING)
    warnx("%s", line);
}

static void watch(int epoll, int descriptor) {
  struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) != 0)
    err(1, "epoll_ctl");
}

static void run_until_signal(rpcrdma_engine* engine, int signals) {
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  int descriptor = -1;
  must(rpcrdma_engine_descriptor(engine, &descriptor));
  watch(epoll, descriptor);
  watch(epoll, signals);

  for (struct epoll_event event = {.data.fd = -1}; event.data.fd != signals;) {
    if (epoll_wait(epoll, &event, 1, -1) < 0 && errno != EINTR)
      err(1, "epoll_wait");
    if (event.data.fd == descriptor)
      must(rpcrdma_engine_poll(engine, 0, NULL));
  }
}

static int catch_signals(void) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop, NULL);
  return signalfd(-1, &stop, SFD_CLOEXEC);
}

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-')
    errx(2, "usage: c_server URL");
  const int signals = catch_signals();
  static struct queue queue = {
      .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .end = &queue.first};
  pthread_t workers[WORKERS];
  for (int each = 0; each < WORKERS; each++)
    if (pthread_create(&workers[each], NULL, work, &queue) != 0)
      errx(1, "cannot start a thread");

  const rpcrdma_context_options options = {.size = sizeof options, .log = on_log};
  rpcrdma_context* context = NULL;
  rpcrdma_engine* engine = NULL;
  rpcrdma_server* server = NULL;
  must(rpcrdma_context_create(&options, &context));
  must(rpcrdma_engine_create(context, NULL, &engine));
  must(rpcrdma_server_create(engine, argv[1], NULL, on_request, &queue, &server));

  const char* url = NULL;
  must(rpcrdma_server_address(server, &url));
  printf("listening on %s\n", url);
  fflush(stdout);
  run_until_signal(engine, signals);

  close_queue(&queue);
  for (int each = 0; each < WORKERS; each++)
    pthread_join(workers[each], NULL);
  rpcrdma_server_destroy(server);
  rpcrdma_engine_destroy(engine);
  rpcrdma_context_destroy(context);
  return 0;
}
