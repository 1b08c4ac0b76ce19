// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/checks.hpp"
#include "posix/system_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace rpcrdma::doctor {
namespace {

/// Network drivers whose adapters need a second module to do RDMA.
constexpr std::array<std::pair<const char*, const char*>, 6> rdma_drivers{{{"mlx5_core", "mlx5_ib"},
                                                                           {"mlx4_core", "mlx4_ib"},
                                                                           {"ice", "irdma"},
                                                                           {"bnxt_en", "bnxt_re"},
                                                                           {"qede", "qedr"},
                                                                           {"cxgb4", "iw_cxgb4"}}};

/// The RDMA drivers of the adapters that this machine has.
std::vector<std::string> wanted_drivers(const machine& host) {
  std::vector<std::string> wanted;
  for (const auto& [network, rdma] : rdma_drivers)
    if (std::ranges::any_of(posix::visible_entries(host.root / "sys/bus/pci/drivers" / network),
                            [](const std::filesystem::path& bound) {
                              return bound.filename().string().find(':') != std::string::npos;
                            }))
      wanted.emplace_back(rdma);
  return wanted;
}

void check_absent_modules(const machine& host, const module_tree& tree, report& out) {
  const auto drivers = wanted_drivers(host);
  // With no device, it is no fault that the stack is not loaded, if it can be.
  std::vector<std::string> wanted{"ib_uverbs", "rdma_ucm"};
  if (!host.has_devices() && drivers.empty())
    wanted.emplace_back("rdma_rxe");
  const std::size_t essential = wanted.size();
  wanted.insert(wanted.end(), drivers.begin(), drivers.end());

  std::map<std::string, std::pair<obstacle, std::vector<std::string>>> by_cause;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    const std::string& name = wanted[index];
    if (tree.is_loaded(name))
      continue;
    const bool is_driver = index >= essential;
    const auto found = tree.obstacle_to(name);
    if (is_driver && host.has_devices())
      out.note("modules", name + " is not loaded, so an adapter here does no RDMA",
               found ? found->fix : "sudo modprobe " + name);
    else if (found)
      by_cause.try_emplace(found->cause, *found, std::vector<std::string>())
          .first->second.second.push_back(name);
    else if (is_driver || host.has_devices())
      out.finding("modules", name + " is not loaded", "sudo modprobe " + name);
  }
  for (const auto& [cause, blocked] : by_cause)
    out.finding("modules",
                fmt::format("{} cannot be loaded: {}", fmt::join(blocked.second, ", "), cause),
                blocked.first.fix);
}

/// A driver from outside that is built on the kernel's core is no mix: that is how siw often comes.
/// A mix is a foreign core under a module of the kernel's, or a part of a vendor's whole stack,
/// which needs that stack's compat module, on the kernel's core.
void check_module_sources(const machine& host, const module_tree& tree, report& out) {
  const auto drivers = wanted_drivers(host);
  std::vector<std::string> foreign;
  std::vector<std::string> native;
  bool foreign_stack = false;
  bool native_core = false;
  bool foreign_core = false;
  for (const auto& [name, needs] : tree.modules()) {
    const bool is_core = core_modules().contains(name);
    const bool matters = is_core || name == "rpcrdma" || std::ranges::count(drivers, name) != 0;
    if (!tree.is_loaded(name) && !(matters && tree.has_file(name)))
      continue;
    const bool is_foreign = tree.is_foreign(name);
    (is_foreign ? foreign : native).push_back(name);
    (is_foreign ? foreign_core : native_core) |= is_core;
    foreign_stack |= is_foreign && (needs.contains("mlx_compat") || needs.contains("compat"));
  }
  if ((foreign_core && !native.empty()) || (foreign_stack && native_core))
    out.finding("modules",
                fmt::format("modules from mixed sources: a vendor's {}, and the kernel's {}. Their "
                            "symbols differ, so keep one stack",
                            fmt::join(foreign, ", "), fmt::join(native, ", ")),
                tree.set_aside(foreign));
}

} // namespace

void check_modules(const machine& host, const module_tree& tree, report& out) {
  const std::size_t before = out.all(verdict::finding).size();
  check_absent_modules(host, tree, out);
  check_module_sources(host, tree, out);
  if (out.all(verdict::finding).size() == before)
    out.ok("modules",
           fmt::format("{} stack {}, on Linux {}",
                       tree.is_foreign("ib_core") ? "a vendor's" : "the kernel's",
                       host.has_rdma_cm() ? "is loaded" : "can be loaded", host.release()));
}

} // namespace rpcrdma::doctor
