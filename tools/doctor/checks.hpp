// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The checks of this machine. They only read, except that `check_devices` moves data through
// each device.

#include "doctor/machine.hpp"
#include "doctor/module_tree.hpp"
#include "doctor/report.hpp"

#include <set>

namespace rpcrdma::doctor {

void check_modules(const machine& host, const module_tree& tree, report& out);
void check_kernel_log(const machine& host, const module_tree& tree, report& out);
/// Nodes and providers. Returns the devices that this process can open, if it can open rdma_cm too.
std::set<std::string> check_nodes(const machine& host, report& out);
/// Ports, addresses, GIDs and MTU; and the registration modes of those that are `usable`.
void check_devices(const machine& host, const std::set<std::string>& usable, report& out);
/// This process's RLIMIT_MEMLOCK, against one connection with its longest call.
void check_locked_memory(const machine& host, const connection_options& options, report& out);

/// All of them.
[[nodiscard]] report examine(const machine& host, const connection_options& options);

/// The command that lifts the locked-memory limit of the user's shell.
[[nodiscard]] std::string raise_locked_memory();
/// The command to try next, when data has failed to move in this mode.
[[nodiscard]] std::string fix_for_trial(registration mode, const error& failure);

} // namespace rpcrdma::doctor
