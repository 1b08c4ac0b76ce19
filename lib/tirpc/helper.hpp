// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tirpc/engine_thread.hpp"
#include "tirpc/shared_slots.hpp"

namespace rpcrdma::tirpc {

/// Starts the process that serves `address` for this one.
///
/// The kernel ties RDMA descriptors to the process and the credentials that opened them. A daemon
/// that forks changes the one, and glibc's seteuid(2) changes the other for every thread. So the
/// descriptors belong to a process of their own, which does neither.
///
/// The helper keeps `calls` and `lifeline`, and closes every other descriptor. It ends when the
/// last process has closed the other end of `calls`, however that came about. `lifeline`, which
/// also carries its log, then closes, after the port is free.
void start_helper(const url& address, const settings& wanted, const shared_slots& slots, int calls,
                  int lifeline);

} // namespace rpcrdma::tirpc
