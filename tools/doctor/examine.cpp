// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/checks.hpp"
#include "posix/system_files.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <sys/resource.h>

namespace rpcrdma::doctor {
namespace {

/// A device can have any name, but siw gives each the same description.
bool has_siw(const machine& host) {
  return std::ranges::any_of(
      posix::visible_entries(host.root / "sys/class/infiniband"),
      [](const std::filesystem::path& device) {
        return posix::first_line(device / "node_desc").starts_with("Software iWARP");
      });
}

} // namespace

std::string raise_locked_memory() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_max == RLIM_INFINITY ? "ulimit -l unlimited"
                                         : "sudo prlimit --pid $$ --memlock=unlimited";
}

void check_locked_memory(const machine& host, const connection_options& options, report& out) {
  if (host.memlock_limit == posix::unlimited)
    return out.ok("locked memory", "RLIMIT_MEMLOCK is unlimited");
  std::string text = fmt::format("RLIMIT_MEMLOCK is {} KiB", host.memlock_limit / 1024);
  if (host.may_pass_memlock_limit && !has_siw(host))
    return out.ok("locked memory", text + ", but CAP_IPC_LOCK lifts it");

  const auto [needed, budget] = estimate_locked_memory(options);
  const std::size_t room = std::min(budget, host.memlock_limit);
  text +=
      fmt::format(", which leaves {} KiB{}; a connection with one call of the longest payload "
                  "needs {} KiB",
                  room / 1024,
                  host.may_pass_memlock_limit ? " on siw, where CAP_IPC_LOCK does not lift it" : "",
                  needed / 1024);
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
  check_locked_memory(host, options, out);
  return out;
}

} // namespace rpcrdma::doctor
