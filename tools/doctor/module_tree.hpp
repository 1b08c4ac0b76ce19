// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The RDMA modules of the running kernel, from depmod's and modprobe's files and from sysfs.

#include "doctor/machine.hpp"

#include <optional>
#include <set>

namespace rpcrdma::doctor {

/// What keeps a module from loading, and the command that clears it away.
struct obstacle {
  std::string cause;
  std::string fix;
};

class module_tree {
public:
  explicit module_tree(const machine& host);

  using dependencies = std::map<std::string, std::set<std::string>>;
  /// ib_core and all that needs it, each with all that it needs.
  [[nodiscard]] const dependencies& modules() const { return modules_; }
  [[nodiscard]] bool has_file(const std::string& name) const;
  /// Its file, unless that is where the kernel's own package puts modules.
  [[nodiscard]] std::string foreign_file(const std::string& name) const;
  /// Also true for one that is built in.
  [[nodiscard]] bool is_loaded(const std::string& name) const;
  /// Whether it was built outside the kernel's tree: the loaded one, or else the one on disk.
  [[nodiscard]] bool is_foreign(const std::string& name) const;
  /// What would keep the kernel from loading a module that is not loaded.
  [[nodiscard]] std::optional<obstacle> obstacle_to(const std::string& name) const;
  /// The command that makes a module fit this kernel and its RDMA core again.
  [[nodiscard]] std::string restore(const std::string& name) const;
  /// The command that takes these foreign modules out of the way of the kernel's own.
  [[nodiscard]] std::string set_aside(const std::vector<std::string>& names) const;

private:
  void read_dependencies();
  [[nodiscard]] obstacle explain_no_modules() const;
  [[nodiscard]] std::optional<obstacle> fault_of_file(const std::string& name) const;
  [[nodiscard]] std::optional<obstacle> ban_in_files(const std::string& name) const;
  [[nodiscard]] std::optional<obstacle> ban_at_boot(const std::string& name) const;
  [[nodiscard]] std::string reinstall_kernel() const;

  const machine* host_;
  std::string release_;
  std::filesystem::path folder_; ///< /lib/modules/RELEASE, under the machine's root.
  dependencies modules_;
  std::map<std::string, std::filesystem::path> files_; ///< As the machine names them.
  std::set<std::string> built_in_;
};

/// The modules that are released together, and between them carry `rdma://`.
[[nodiscard]] const std::set<std::string>& core_modules();

} // namespace rpcrdma::doctor
