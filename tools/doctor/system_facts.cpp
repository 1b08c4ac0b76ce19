// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/system_facts.hpp"

#include "doctor/ports.hpp"
#include "posix/system_files.hpp"

#include <rpcrdma/version.h>

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>

namespace rpcrdma::doctor {
namespace {

std::string or_unknown(const std::string& text) { return text.empty() ? "unknown" : text; }

/// The file libibverbs.so.1.14.44.0 is from release 44.0.
std::string rdma_core_release(const std::string& library) {
  if (!library.starts_with("libibverbs.so.") || std::ranges::count(library, '.') < 5)
    return "unknown";
  std::size_t start = 0;
  for (int dots = 0; dots < 4; ++dots)
    start = library.find('.', start) + 1;
  return library.substr(start);
}

const char* virtual_function_or_not(const std::filesystem::path& bus_device) {
  if (posix::is_visible(bus_device / "physfn"))
    return "yes";
  if (!posix::is_visible(bus_device / "vendor") || posix::is_visible(bus_device / "sriov_totalvfs"))
    return "no";
  return "unknown; a virtual machine does not see the physical function, but the part id tells";
}

} // namespace

std::vector<fact> describe_system(const machine& host) {
  utsname system{};
  ::uname(&system);
  const bool is_limited = host.memlock_limit != posix::unlimited;
  const char* capability = host.may_pass_memlock_limit ? "yes" : "no";
  return {{"library", rpcrdma_version()},
          {"kernel", fmt::format("{} on {}", or_unknown(host.release()), system.machine)},
          {"locked_memory_limit",
           is_limited ? fmt::format("{} KiB", host.memlock_limit / 1024) : "unlimited"},
          {"cap_ipc_lock", is_limited ? capability : "not needed"}};
}

std::string describe_options(const connection_options& link, const context_options& shared) {
  return fmt::format("--inline {} --credits {} --max-payload {} --memory {}{}{}", link.inline_size,
                     link.credits, link.max_payload, shared.memory,
                     link.tos ? fmt::format(" --tos {}", *link.tos) : "", link.crc ? " --crc" : "");
}

std::vector<fact> describe_device(const machine& host, const std::string& address,
                                  const std::string& device) {
  const std::size_t scope = address.find('%');
  const std::string interface =
      scope != std::string::npos ? address.substr(scope + 1) : host.interface_of(address);
  std::vector<rdma_port> ports = read_ports(host);
  if (!device.empty())
    std::erase_if(ports, [&](const rdma_port& each) { return each.device != device; });
  auto port = std::ranges::find_if(
      ports, [&](const rdma_port& each) { return each.interfaces.contains(interface); });
  if (port == ports.end() && !device.empty())
    port = ports.begin();
  if (port == ports.end())
    return {};

  const device_details details = host.query_device(port->device, port->number);
  const auto if_answered = [&](std::string text) {
    return details.mtu != 0 ? std::move(text) : "unknown";
  };
  return {{"device", port->device},
          {"port", std::to_string(port->number)},
          {"vendor_id", if_answered(fmt::format("{:#06x}", details.vendor))},
          {"part_id", if_answered(std::to_string(details.part))},
          {"firmware", or_unknown(details.firmware)},
          {"virtual_function",
           virtual_function_or_not(host.root / "sys/class/infiniband" / port->device / "device")},
          {"link_layer", name_of(port->kind)},
          {"port_state", port->state},
          {"mtu", if_answered(std::to_string(details.mtu))},
          {"rdma_core", rdma_core_release(details.verbs_library)},
          {"provider", or_unknown(details.provider)}};
}

} // namespace rpcrdma::doctor
