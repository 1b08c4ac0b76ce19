// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What stands between a device that the kernel has and a process: its node, and its provider. The
// library's errors and `rpcrdma doctor` both come from here. `root` is "/", or a made-up tree.

#include <filesystem>
#include <string>
#include <vector>

namespace rpcrdma::fabric::verbs {

/// A node in /dev/infiniband, compared with its description in sysfs.
struct device_node {
  enum class state { usable, missing, wrong_device, closed };

  std::string path;   ///< As in "/dev/infiniband/uverbs0".
  std::string device; ///< Empty for rdma_cm, which serves them all.
  unsigned major_number = 0;
  unsigned minor_number = 0;
  unsigned mode = 0; ///< The permissions that the kernel gives it.
  state found = state::usable;
  unsigned found_mode = 0;
  unsigned found_group = 0;
  int failure = 0; ///< The errno of a node that is `closed`.

  /// Why a node is not `usable`.
  [[nodiscard]] std::string fault() const;
};

/// Every node that sysfs describes. Only one that has the right number is opened, so this cannot
/// make the kernel load a module.
[[nodiscard]] std::vector<device_node> inspect_nodes(const std::filesystem::path& root);

[[nodiscard]] bool has_devices(const std::filesystem::path& root);

/// The devices for which libibverbs has a provider. It leaves out one whose node is missing. Asking
/// makes the kernel load ib_core and ib_uverbs.
[[nodiscard]] std::vector<std::string> provided_devices();

[[nodiscard]] bool lacks_provider(const device_node& node,
                                  const std::vector<std::string>& provided);
[[nodiscard]] std::string describe_missing_provider(const device_node& node);

} // namespace rpcrdma::fabric::verbs
