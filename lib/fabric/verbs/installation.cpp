// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/installation.hpp"

#include "posix/descriptor.hpp"
#include "posix/system_files.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <span>
#include <sstream>

namespace rpcrdma {
namespace {

unsigned mode_in_sysfs(const std::filesystem::path& folder) {
  constexpr std::string_view key = "DEVMODE=";
  for (const std::string& line : posix::lines_of(folder / "uevent"))
    if (line.starts_with(key))
      return static_cast<unsigned>(std::strtoul(line.substr(key.size()).c_str(), nullptr, 8));
  return 0666;
}

device_node::state compare_node(device_node& node, const std::filesystem::path& file) {
  struct stat found{};
  if (::stat(file.c_str(), &found) != 0) {
    node.failure = errno;
    return node.failure == ENOENT ? device_node::state::missing : device_node::state::closed;
  }
  node.found_mode = found.st_mode & 0777U;
  node.found_group = found.st_gid;
  if (!S_ISCHR(found.st_mode) || found.st_rdev != makedev(node.major_number, node.minor_number))
    return device_node::state::wrong_device;
  const posix::descriptor opened(::open(file.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY));
  node.failure = opened ? 0 : errno;
  return opened ? device_node::state::usable : device_node::state::closed;
}

std::optional<device_node> inspect_node(const std::filesystem::path& root,
                                        const std::filesystem::path& folder) {
  device_node node;
  char colon = 0;
  if (!(std::istringstream(posix::first_line(folder / "dev")) >> node.major_number >> colon >>
        node.minor_number))
    return std::nullopt;
  node.path = "/dev/infiniband/" + folder.filename().string();
  node.device = posix::first_line(folder / "ibdev");
  node.mode = mode_in_sysfs(folder);
  node.found = compare_node(node, root / node.path.substr(1));
  return node;
}

} // namespace

std::string device_node::fault() const {
  const auto expected = fmt::format("character device {}:{}", major_number, minor_number);
  if (found == state::missing)
    return fmt::format("{} is missing; it should be {}", path, expected);
  if (found == state::wrong_device)
    return fmt::format("{} is not {}, as the kernel has it; it may have been made by hand", path,
                       expected);
  return fmt::format("{} cannot be opened ({}); it should be {}, mode {:04o}", path,
                     posix::errno_text(failure), expected, mode);
}

std::vector<device_node> inspect_device_nodes(const std::string& root) {
  const std::filesystem::path top(root);
  auto folders = posix::visible_entries(top / "sys/class/infiniband_verbs");
  folders.push_back(top / "sys/class/misc/rdma_cm");
  std::vector<device_node> nodes;
  for (const auto& folder : folders)
    if (auto node = inspect_node(top, folder))
      nodes.push_back(std::move(*node));
  return nodes;
}

std::vector<std::string> verbs_devices() {
  std::vector<std::string> names;
  int count = 0;
  if (ibv_device** list = ibv_get_device_list(&count)) {
    for (ibv_device* device : std::span(list, static_cast<std::size_t>(count)))
      names.emplace_back(ibv_get_device_name(device));
    ibv_free_device_list(list);
  }
  return names;
}

bool fabric::verbs::has_devices() {
  return !posix::visible_entries("/sys/class/infiniband").empty();
}

std::string fabric::verbs::installation_fault() {
  const auto nodes = inspect_device_nodes();
  for (const device_node& node : nodes)
    if (node.found != device_node::state::usable)
      return node.fault() +
             "; librpcrdma's program \"rpcrdma doctor\" gives the command that repairs it";
  const auto provided = verbs_devices();
  for (const device_node& node : nodes)
    if (!node.device.empty() && std::ranges::find(provided, node.device) == provided.end())
      return fmt::format("libibverbs has no userspace provider for {}, or none that fits its "
                         "driver; install ibverbs-providers",
                         node.device);
  return {};
}

} // namespace rpcrdma
