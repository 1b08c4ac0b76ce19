/* SPDX-License-Identifier: BSD-3-Clause */
#include "tcp.h"

#include <err.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>

static struct addrinfo* look_up(const char* url) {
  char host[256];
  char port[8];
  if (sscanf(url, "tcp://[%255[^]]]:%7[0-9]", host, port) != 2 &&
      sscanf(url, "tcp://%255[^:]:%7[0-9]", host, port) != 2)
    errx(2, "%s is not of the form tcp://host:port", url);

  const struct addrinfo stream = {.ai_socktype = SOCK_STREAM};
  struct addrinfo* found = NULL;
  const int failure = getaddrinfo(host, port, &stream, &found);
  if (failure != 0)
    errx(1, "%s: %s", url, gai_strerror(failure));
  signal(SIGPIPE, SIG_IGN); /* libtirpc writes with no regard for a peer that has left. */
  return found;
}

SVCXPRT* tcp_listen(const char* url) {
  struct addrinfo* address = look_up(url);
  const int on = 1;
  const int listener = socket(address->ai_family, SOCK_STREAM, 0);
  if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener, address->ai_addr, address->ai_addrlen) != 0 || listen(listener, 16) != 0)
    err(1, "cannot listen on %s", url);
  freeaddrinfo(address);
  return svc_vc_create(listener, 0, 0);
}

CLIENT* tcp_connect(const char* url, rpcprog_t program, rpcvers_t version) {
  struct addrinfo* address = look_up(url);
  const struct netbuf server = {address->ai_addrlen, address->ai_addrlen, address->ai_addr};
  CLIENT* client =
      clnt_vc_create(socket(address->ai_family, SOCK_STREAM, 0), &server, program, version, 0, 0);
  freeaddrinfo(address);
  return client;
}
