/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* libtirpc's TCP handles for "tcp://host:port", without rpcbind. A bad URL ends the program. */

#include <rpc/rpc.h>

SVCXPRT* tcp_listen(const char* url);
CLIENT* tcp_connect(const char* url, rpcprog_t program, rpcvers_t version);
