// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/diagnosis.hpp"

#include "engine/descriptor.hpp"
#include "fabric/rc/errors.hpp"
#include "fabric/verbs/port_holder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace rpcrdma::fabric::verbs {
namespace {

constexpr std::string_view how_to_get_a_device =
    "add a software device with \"rdma link add rxe0 type rxe netdev INTERFACE\", or use iwarp://, "
    "which needs none";

/// What is wrong with the node for a device that sysfs describes in `folder`. Empty if nothing is.
std::string node_fault(const std::filesystem::path& folder) {
  const auto node = "/dev/infiniband/" + folder.filename().string();
  std::string expected;
  std::ifstream(folder / "dev") >> expected;
  if (expected.empty())
    return {};
  struct stat found{};
  if (::stat(node.c_str(), &found) == 0 &&
      (!S_ISCHR(found.st_mode) ||
       fmt::format("{}:{}", major(found.st_rdev), minor(found.st_rdev)) != expected))
    return fmt::format("{} is not character device {}, as the kernel has it; let udev create it",
                       node, expected);
  if (const detail::descriptor opened(::open(node.c_str(), O_RDWR | O_CLOEXEC)); opened)
    return {};
  const int number = errno;
  return fmt::format("{} cannot be opened ({}); it should be character device {}, mode 0666", node,
                     detail::errno_text(number), expected);
}

std::string first_node_fault() {
  std::error_code absent;
  for (const auto& entry :
       std::filesystem::directory_iterator("/sys/class/infiniband_verbs", absent))
    if (auto fault = node_fault(entry.path()); !fault.empty())
      return fault;
  return node_fault("/sys/class/misc/rdma_cm");
}

bool machine_has_devices() {
  std::error_code absent;
  return !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
}

error no_device(std::string_view action, std::string_view otherwise) {
  if (!machine_has_devices())
    return {errc::no_device,
            fmt::format("{}: this machine has no RDMA device; {}", action, how_to_get_a_device)};
  const auto fault = first_node_fault();
  return {errc::no_device, fmt::format("{}: {}", action, fault.empty() ? otherwise : fault)};
}

/// The errno of binding a TCP socket to the address, with its port or with any.
int try_tcp_bind(const endpoint& local, bool with_port) {
  sockaddr_in6 address{}; // The port is at the same place in both families.
  std::memcpy(&address, local.data(), local.size());
  if (!with_port)
    address.sin6_port = 0;
  const detail::descriptor probe(::socket(local.data()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return ::bind(probe.get(), reinterpret_cast<sockaddr*>(&address), local.size()) == 0 ? 0 : errno;
}

error port_in_use(std::string_view action, const endpoint& local, bool wildcard_clash) {
  const std::uint16_t port = local.port();
  std::string holder = describe_port_holder(port);
  if (holder.empty() && try_tcp_bind(local, true) == EADDRINUSE)
    holder = fmt::format("a TCP socket holds it, and siw needs the TCP port too; find it with "
                         "\"ss -tlnp sport = {}\" and stop it",
                         port);
  if (holder.empty())
    holder = "find its holder with \"rdma resource show cm_id\" and stop it";
  return {errc::address_in_use,
          fmt::format("{}: port {} in use{} (port space RDMA_PS_TCP, service ID {:#018x}): {}",
                      action, port, wildcard_clash ? ", in a clash with a wildcard address" : "",
                      unsigned{RDMA_PS_TCP} << 16U | port, holder)};
}

} // namespace

bool is_wildcard(const endpoint& address) {
  const auto host = address.host();
  return host == "0.0.0.0" || host == "::";
}

error explain_no_channel(std::string_view action, int number) {
  if (number == EMFILE || number == ENFILE)
    return rc::call_failure(action, number);
  return no_device(action, fmt::format("/dev/infiniband/rdma_cm cannot be used ({}); load it with "
                                       "\"modprobe rdma_ucm\", and install the device's provider "
                                       "(ibverbs-providers)",
                                       detail::errno_text(number)));
}

error explain_unopened_device(std::string_view action) {
  return no_device(action, "the device on that route cannot be opened; it is being removed, or its "
                           "provider (ibverbs-providers) is not installed");
}

error explain_connect(std::string_view action, int number) {
  switch (number) {
  case ENODEV:
  case ENOENT:
  case EADDRNOTAVAIL:
    return no_device(action, fmt::format("no RDMA device is on the route to that address; {}",
                                         how_to_get_a_device));
  case ENETUNREACH:
  case EHOSTUNREACH:
  case ENETDOWN:
  case ENXIO:
  case ENODATA:
  case ETIMEDOUT:
    return {errc::no_route, fmt::format("{}: no route to the host, or no answer from it ({})",
                                        action, detail::errno_text(number))};
  case ECONNREFUSED:
  case ECONNRESET:
    return {errc::refused,
            fmt::format("{}: refused: nothing listens there, or the listener said no", action)};
  default:
    return rc::call_failure(action, number);
  }
}

error explain_rejection(std::string_view action, int status) {
  // InfiniBand's reasons for a REJ message. iWARP gives a negative errno.
  constexpr int invalid_service_id = 8;
  constexpr int consumer_reject = 28;
  if (status <= 0)
    return explain_connect(action, status == 0 ? ECONNREFUSED : -status);
  if (status == invalid_service_id)
    return {errc::refused, fmt::format("{}: refused: nothing listens on that RDMA port", action)};
  if (status == consumer_reject)
    return {errc::refused, fmt::format("{}: refused by the listener", action)};
  return {errc::refused, fmt::format("{}: refused, with InfiniBand reason {}", action, status)};
}

error explain_bind(std::string_view action, const endpoint& local, int number) {
  if (number == EADDRINUSE)
    return port_in_use(action, local, false);
  if (number == EACCES)
    return {errc::bad_address,
            fmt::format("{}: a port below 1024 needs CAP_NET_BIND_SERVICE", action)};
  if (number != EADDRNOTAVAIL && number != ENODEV && number != ENOENT)
    return rc::call_failure(action, number);
  if (try_tcp_bind(local, false) != 0)
    return {errc::no_device,
            fmt::format("{}: {} is not an address of this machine", action, local.host())};
  if (number == EADDRNOTAVAIL && local.port() != 0)
    return port_in_use(action, local, true);
  return no_device(action, fmt::format("no RDMA device has the address {}; {}", local.host(),
                                       how_to_get_a_device));
}

} // namespace rpcrdma::fabric::verbs
