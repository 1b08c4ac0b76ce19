/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <rpcrdma/tirpc.h>

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

static inline void print_line(void* user, int level, const char* line) {
  (void)user;
  if (level >= RPCRDMA_LOG_INFO)
    warnx("%s", line);
}

static inline rpcrdma_context* create_printing_context(void) {
  const rpcrdma_context_options options = {.size = sizeof options, .log = print_line};
  rpcrdma_context* created = NULL;
  if (rpcrdma_context_create(&options, &created) != 0)
    errx(1, "%s", rpcrdma_last_error()->detail);
  return created;
}

static inline void print_counter(void* user, const rpcrdma_counter* counter) {
  (void)user;
  printf("%s %" PRIu64 "\n", counter->name, counter->value);
}

static inline void print_counters(const rpcrdma_context* counted) {
  rpcrdma_context_counters(counted, print_counter, NULL);
  fflush(stdout);
}
