// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/diagnosis.hpp"

#include "fabric/iwarp/tcp_port_holder.hpp"
#include "fabric/rc/errors.hpp"
#include "fabric/rejection.hpp"
#include "fabric/verbs/installation.hpp"
#include "fabric/verbs/port_holder.hpp"
#include "posix/descriptor.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstring>

namespace rpcrdma::fabric::verbs {
namespace {

constexpr std::string_view how_to_get_a_device =
    "add a software device with \"rdma link add rxe0 type rxe netdev INTERFACE\", or use iwarp://, "
    "which needs none";

error no_device(std::string_view action, std::string_view otherwise) {
  if (!has_devices())
    return {errc::no_device,
            fmt::format("{}: this machine has no RDMA device; {}", action, how_to_get_a_device)};
  const auto fault = installation_fault();
  return {errc::no_device, fmt::format("{}: {}", action, fault.empty() ? otherwise : fault)};
}

/// The errno of binding a TCP socket to the address, with its port or with any.
int try_tcp_bind(const endpoint& local, bool with_port) {
  sockaddr_in6 address{}; // The port is at the same place in both families.
  std::memcpy(&address, local.data(), local.size());
  if (!with_port)
    address.sin6_port = 0;
  const posix::descriptor probe(::socket(local.data()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return ::bind(probe.get(), reinterpret_cast<sockaddr*>(&address), local.size()) == 0 ? 0 : errno;
}

error port_in_use(std::string_view action, const endpoint& local, bool wildcard_clash) {
  std::string holder = describe_port_holder(local);
  if (holder.empty() && !wildcard_clash && try_tcp_bind(local, true) == EADDRINUSE)
    holder = "a TCP socket holds it, and siw needs the TCP port too: " +
             iwarp::describe_tcp_port_holder(local);
  if (holder.empty())
    holder = "find its holder with \"rdma resource show cm_id\" and stop it";
  return {errc::address_in_use,
          fmt::format("{}: port {} in use{}: {}", action, local.port(),
                      wildcard_clash ? ", in a clash with a wildcard address" : "", holder)};
}

/// The kernel has found no device for `local`, or will not share its port with a wildcard.
error explain_unavailable(std::string_view action, const endpoint& local, int number) {
  if (try_tcp_bind(local, false) != 0)
    return {errc::no_device,
            fmt::format("{}: {} is not an address of this machine", action, local.host())};
  if (number == EADDRNOTAVAIL && local.port() != 0)
    return port_in_use(action, local, true);
  return no_device(action, fmt::format("no RDMA device has the address {}; {}", local.host(),
                                       how_to_get_a_device));
}

} // namespace

std::string describe_listen(const endpoint& local) {
  return fmt::format("listening on rdma://{} (port space RDMA_PS_TCP, service ID {:#018x})",
                     local.to_string(), unsigned{RDMA_PS_TCP} << 16U | local.port());
}

error explain_no_channel(std::string_view action, int number) {
  if (number == EMFILE || number == ENFILE)
    return rc::call_failure(action, number);
  return no_device(action, fmt::format("/dev/infiniband/rdma_cm cannot be used ({}); load it with "
                                       "\"modprobe rdma_ucm\", and install the device's provider "
                                       "(ibverbs-providers)",
                                       posix::errno_text(number)));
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
                                        action, posix::errno_text(number))};
  case ECONNREFUSED:
  case ECONNRESET:
    return {errc::refused,
            fmt::format("{}: refused: nothing listens there, or the listener said no", action)};
  default:
    return rc::call_failure(action, number);
  }
}

// The address has been resolved by now, so it is not the cause.
error explain_invalid_offer(std::string_view action, unsigned reads_out, unsigned reads_in) {
  return {
      errc::unsupported,
      fmt::format("{}: the driver refuses the connection's parameters (EINVAL), most likely its "
                  "read depths (ORD {}, IRD {}); see the kernel log",
                  action, reads_out, reads_in)};
}

error explain_rejection(std::string_view action, int status,
                        std::span<const std::byte> private_data) {
  // InfiniBand's reasons for a REJ message. iWARP gives a negative errno: ECONNRESET once TCP has
  // connected, though some drivers give ECONNREFUSED then too.
  constexpr int invalid_service_id = 8;
  constexpr int consumer_reject = 28;
  if (status == consumer_reject || status == -ECONNRESET || says_server_full(private_data))
    return {errc::refused,
            fmt::format("{}: refused: {}", action, describe_rejection(private_data))};
  if (status <= 0)
    return explain_connect(action, status == 0 ? ECONNREFUSED : -status);
  if (status == invalid_service_id)
    return {errc::refused, fmt::format("{}: refused: nothing listens on that RDMA port", action)};
  return {errc::refused, fmt::format("{}: refused, with InfiniBand reason {}", action, status)};
}

error explain_bind(std::string_view action, const endpoint& local, int number) {
  const auto because = [&](errc code, std::string_view cause) {
    return error(code, fmt::format("{}: {}", action, cause));
  };
  switch (number) {
  case EADDRINUSE:
    return port_in_use(action, local, false);
  case EADDRNOTAVAIL:
  case ENODEV:
  case ENOENT:
    return explain_unavailable(action, local, number);
  case EBUSY: // From InfiniBand's connection manager, which is below rdma_cm's port table.
    return because(errc::address_in_use,
                   fmt::format("port {} in use: another protocol listens on that service ID, "
                               "outside rdma_cm; stop it, or choose another port",
                               local.port()));
  case EACCES:
    return because(errc::bad_address, "a port below 1024 needs CAP_NET_BIND_SERVICE");
  case EAFNOSUPPORT:
    return because(errc::unsupported, "the kernel or the device lacks that address family");
  case EINVAL:
    return because(errc::bad_address, "the kernel refuses the address; a link-local one needs its "
                                      "interface, as in [fe80::1%eth0]");
  case ENOMEM: // Nothing is pinned yet, so RLIMIT_MEMLOCK is not the cause.
  case ENOBUFS:
    return because(errc::no_memory, "the kernel or the device has no room for another listener; "
                                    "\"rdma resource show\" counts what is in use");
  default:
    return because(errc::fabric_failure,
                   fmt::format("the device's driver refuses it ({}); see the kernel log",
                               posix::errno_text(number)));
  }
}

} // namespace rpcrdma::fabric::verbs
