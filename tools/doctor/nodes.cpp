// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/checks.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>

namespace rpcrdma::doctor {
namespace {

std::string repair(const device_node& node) {
  const std::string path = shell_word(node.path);
  const auto make = fmt::format("sudo mknod -m {:04o} {} c {} {}", node.mode, path,
                                node.major_number, node.minor_number);
  if (node.found == device_node::state::missing)
    return "sudo mkdir -p /dev/infiniband && " + make;
  if (node.found == device_node::state::wrong_device)
    return fmt::format("sudo rm {} && {}", path, make);
  if (node.found == device_node::state::usable || node.found_mode != node.mode)
    return fmt::format("sudo chmod 0755 /dev/infiniband && sudo chmod {:04o} {}", node.mode, path);
  // The node is right, so a mount or a container's device list is in the way.
  return node.failure == EACCES ? "sudo mount -o remount,dev /dev"
                                : fmt::format("docker run --device {} ...", path);
}

/// True if there is nothing to say.
bool check_node(const device_node& node, report& out) {
  if (node.found != device_node::state::usable) {
    out.finding("nodes", node.fault(), repair(node));
    return false;
  }
  if ((node.mode & ~node.found_mode) == 0)
    return true;
  // Keeping RDMA to a group is a policy. Keeping it to root is what mknod does unasked.
  const bool by_group = node.found_group != 0 && (node.found_mode & 060U) == 060;
  out.remark(!by_group, "nodes",
             fmt::format("{} has mode {:04o}, not {:04o}, so other users cannot open it", node.path,
                         node.found_mode, node.mode),
             repair(node));
  return false;
}

} // namespace

std::set<std::string> check_nodes(const machine& host, report& out) {
  const auto nodes = inspect_device_nodes(host.root);
  std::vector<std::string> sound;
  bool can_connect = host.has_rdma_cm();
  for (const device_node& node : nodes) {
    if (check_node(node, out))
      sound.push_back(node.path);
    if (node.device.empty() && node.found != device_node::state::usable)
      can_connect = false;
  }
  if (!sound.empty())
    out.ok("nodes", fmt::format("as sysfs has them: {}", fmt::join(sound, ", ")));
  if (!host.has_devices() || !host.has_verbs())
    return {};

  const auto provided = host.provided_devices();
  std::set<std::string> usable;
  for (const device_node& node : nodes) {
    if (node.device.empty() || node.found != device_node::state::usable)
      continue;
    if (std::ranges::find(provided, node.device) != provided.end())
      usable.insert(node.device);
    else
      out.finding("providers",
                  fmt::format("libibverbs has no userspace provider for {}, or none that fits its "
                              "driver",
                              node.device),
                  host.reinstall("ibverbs-providers", "libibverbs"));
  }
  if (!usable.empty())
    out.ok("providers", fmt::format("libibverbs drives {}", fmt::join(usable, ", ")));
  return can_connect ? usable : std::set<std::string>();
}

} // namespace rpcrdma::doctor
