// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/checks.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <sys/resource.h>

namespace rpcrdma::doctor {

std::string raise_locked_memory() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_max == RLIM_INFINITY ? "ulimit -l unlimited"
                                         : "sudo prlimit --pid $$ --memlock=unlimited";
}

void check_locked_memory(const connection_options& options, report& out) {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY)
    return out.ok("locked memory", "RLIMIT_MEMLOCK is unlimited");

  const auto [needed, room] = estimate_locked_memory(options);
  const auto text = fmt::format("RLIMIT_MEMLOCK is {} KiB, which leaves {} KiB; a connection with "
                                "one call of the longest payload needs {} KiB",
                                limit.rlim_cur / 1024, room / 1024, needed / 1024);
  if (room >= needed)
    out.ok("locked memory", text);
  else
    out.finding("locked memory", text + ". A service needs LimitMEMLOCK= in its systemd unit",
                raise_locked_memory());
}

report examine(const machine& host, const connection_options& options) {
  report out;
  const module_tree tree(host);
  check_modules(host, tree, out);
  check_kernel_log(host, tree, out);
  check_devices(host, check_nodes(host, out), out);
  check_locked_memory(options, out);
  return out;
}

} // namespace rpcrdma::doctor
