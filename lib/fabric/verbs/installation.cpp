// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/installation.hpp"

#include "engine/descriptor.hpp"
#include "engine/system_files.hpp"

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

namespace rpcrdma::fabric::verbs {
namespace {

unsigned mode_in_sysfs(const std::filesystem::path& folder) {
  constexpr std::string_view key = "DEVMODE=";
  for (const std::string& line : detail::lines_of(folder / "uevent"))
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
  const detail::descriptor opened(::open(file.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY));
  node.failure = opened ? 0 : errno;
  return opened ? device_node::state::usable : device_node::state::closed;
}

std::optional<device_node> inspect_node(const std::filesystem::path& root,
                                        const std::filesystem::path& folder) {
  device_node node;
  char colon = 0;
  if (!(std::istringstream(detail::first_line(folder / "dev")) >> node.major_number >> colon >>
        node.minor_number))
    return std::nullopt;
  node.path = "/dev/infiniband/" + folder.filename().string();
  node.device = detail::first_line(folder / "ibdev");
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
                     detail::errno_text(failure), expected, mode);
}

std::vector<device_node> inspect_nodes(const std::filesystem::path& root) {
  auto folders = detail::visible_entries(root / "sys/class/infiniband_verbs");
  folders.push_back(root / "sys/class/misc/rdma_cm");
  std::vector<device_node> nodes;
  for (const auto& folder : folders)
    if (auto node = inspect_node(root, folder))
      nodes.push_back(std::move(*node));
  return nodes;
}

bool has_devices(const std::filesystem::path& root) {
  return !detail::visible_entries(root / "sys/class/infiniband").empty();
}

std::vector<std::string> provided_devices() {
  std::vector<std::string> names;
  int count = 0;
  if (ibv_device** list = ibv_get_device_list(&count)) {
    for (ibv_device* device : std::span(list, static_cast<std::size_t>(count)))
      names.emplace_back(ibv_get_device_name(device));
    ibv_free_device_list(list);
  }
  return names;
}

bool lacks_provider(const device_node& node, const std::vector<std::string>& provided) {
  return !node.device.empty() && node.found == device_node::state::usable &&
         std::ranges::find(provided, node.device) == provided.end();
}

std::string describe_missing_provider(const device_node& node) {
  return fmt::format("libibverbs has no userspace provider for {}, or none that fits its driver",
                     node.device);
}

} // namespace rpcrdma::fabric::verbs
