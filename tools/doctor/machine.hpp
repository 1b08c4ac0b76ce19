// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// All that the checks know of the system, so that a test can make one up.

#include "posix/locked_memory.hpp"

#include <rpcrdma/error.hpp>
#include <rpcrdma/options.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace rpcrdma::doctor {

/// The outcome of moving data through a device in one registration mode.
struct echo_result {
  error failure{};
  std::string device{};                        ///< The one that rdma_cm chose for the address.
  registration used = registration::automatic; ///< What `automatic` came to.
};

/// What libibverbs says of a device and one of its ports.
struct device_details {
  unsigned mtu = 0; ///< In bytes, or 0 if the device does not answer.
  std::uint32_t vendor = 0;
  std::uint32_t part = 0;
  std::string firmware{};
  std::string verbs_library{}; ///< The name of libibverbs's file.
  std::string provider{};      ///< The name of the file of the device's userspace driver.
};

struct machine {
  /// Holds sys, proc, dev, etc and lib/modules.
  std::filesystem::path root = "/";
  /// Each interface's IP addresses, but for link-local and loopback ones.
  std::map<std::string, std::vector<std::string>> addresses{};
  std::size_t memlock_limit = posix::unlimited; ///< This process's, in bytes.
  bool may_pass_memlock_limit = false; ///< It has CAP_IPC_LOCK, and the kernel honours that.

  // These enter the RDMA stack, which loads the modules that it lacks. So the first two are called
  // only once `has_verbs`, and the third only once `has_rdma_cm` too.
  std::function<std::vector<std::string>()> provided_devices{};
  std::function<device_details(const std::string& device, unsigned port)> query_device{};
  std::function<echo_result(const std::string& address, registration mode)> try_mode{};

  [[nodiscard]] bool has_devices() const;
  [[nodiscard]] bool has_verbs() const;
  [[nodiscard]] bool has_rdma_cm() const;
  [[nodiscard]] std::string release() const;
  /// The interface that has this address, or nothing.
  [[nodiscard]] std::string interface_of(const std::string& address) const;

  /// The command that installs a package afresh, by its names in Debian and in Red Hat.
  [[nodiscard]] std::string reinstall(const std::string& deb, const std::string& rpm) const;
  /// The command that adds a Soft-RoCE device. With no interface, it picks one.
  [[nodiscard]] std::string add_rxe(std::string interface = {}) const;
};

/// The real one. Each `try_mode` may take as long as `limit`.
[[nodiscard]] machine this_machine(std::chrono::milliseconds limit);

} // namespace rpcrdma::doctor
