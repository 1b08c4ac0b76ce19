// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/checks.hpp"
#include "doctor/ports.hpp"
#include "posix/system_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

namespace rpcrdma::doctor {
namespace {

/// IPv4, UDP, the base and RDMA transport headers, and the invariant CRC.
constexpr unsigned roce_overhead = 20 + 8 + 12 + 16 + 4;
constexpr unsigned largest_rdma_mtu = 4096;

/// The checks of one port, each of which needs the one before it to have passed.
class port_exam {
public:
  port_exam(const machine& host, const rdma_port& port, report& out)
      : host_(&host), port_(&port), out_(&out),
        name_(fmt::format("{} port {}", port.device, port.number)),
        interface_(port.interfaces.empty() ? "INTERFACE" : *port.interfaces.begin()) {
    for (const std::string& interface : port.interfaces)
      if (const auto found = host.addresses.find(interface); found != host.addresses.end())
        addresses_.insert(addresses_.end(), found->second.begin(), found->second.end());
  }

  /// A port with no address is a spare, if the machine has another that works.
  bool check_state(bool has_active_port) {
    if (port_->is_active()) {
      out_->ok("port", fmt::format("{} is active ({})", name_, name_of(port_->kind)));
      return true;
    }
    const bool matters = !addresses_.empty() || !has_active_port;
    const auto down = fmt::format("{} is not active, but {}", name_, port_->state);
    if (port_->kind != wire_kind::infiniband)
      out_->remark(matters, "port", fmt::format("{}: {} is down, or has no link", down, interface_),
                   fmt::format("sudo ip link set dev {} up", shell_word(interface_)));
    else if (port_->state == "DOWN")
      out_->remark(matters, "port", down + ": it is disabled, or has no cable",
                   fmt::format("sudo ibportstate -C {} -P {} -D 0 {} enable",
                               shell_word(port_->device), port_->number, port_->number));
    else
      out_->remark(matters, "port", down + ": no subnet manager has set it up",
                   "sudo systemctl start opensm");
    return false;
  }

  bool check_addresses() {
    if (port_->interfaces.empty() && port_->kind == wire_kind::infiniband) {
      out_->finding("addresses", name_ + " has no IPoIB interface, and rdma_cm needs an IP address",
                    "sudo modprobe ib_ipoib");
      return false;
    }
    if (addresses_.empty()) {
      out_->finding("addresses", fmt::format("{} has no IP address on {}", name_, interface_),
                    "sudo ip address add ADDRESS/PREFIX dev " + shell_word(interface_));
      return false;
    }
    if (port_->kind == wire_kind::roce && !check_gids())
      return false;
    out_->ok("addresses", fmt::format("{} has {} on {}{}", name_, fmt::join(addresses_, ", "),
                                      fmt::join(port_->interfaces, ", "),
                                      port_->kind == wire_kind::roce ? ", each with a GID" : ""));
    return true;
  }

  void check_mtu() {
    const unsigned active = host_->query_device(port_->device, port_->number).mtu;
    const auto link = std::strtoul(
        posix::first_line(host_->root / "sys/class/net" / interface_ / "mtu").c_str(), nullptr, 10);
    const auto text =
        fmt::format("{} has an MTU of {}, and {} of {}", name_, active, interface_, link);
    const auto raise = [&](unsigned to) {
      return fmt::format("sudo ip link set dev {} mtu {}", shell_word(interface_), to);
    };
    const bool is_roce = port_->kind == wire_kind::roce && link != 0;
    if (active == 0)
      out_->finding("MTU", name_ + " does not answer a query; its driver or firmware has failed",
                    "sudo dmesg --level=err,warn");
    else if (is_roce && active + roce_overhead > link)
      out_->finding(
          "MTU",
          text + ": a full RoCE packet does not fit, so small calls pass and large ones hang",
          raise(std::max(1500U, active + 104)));
    else if (is_roce && active < largest_rdma_mtu)
      out_->note("MTU", text + "; 4096 is faster, if the switches and the peer take jumbo frames",
                 raise(largest_rdma_mtu + 104));
    else
      out_->ok("MTU", text);
  }

  void check_registration() {
    const echo_result usual = host_->try_mode(addresses_.front(), registration::automatic);
    if (!usual.failure && usual.device != port_->device)
      return out_->note("registration", fmt::format("{} was not tried: rdma_cm takes {} for {}",
                                                    name_, usual.device, addresses_.front()));
    for (const registration mode : {registration::window, registration::region}) {
      const bool is_usual = !usual.failure && usual.used == mode;
      const error failure = is_usual ? error() : host_->try_mode(addresses_.front(), mode).failure;
      if (!failure)
        out_->ok("registration", fmt::format("{} moves data in mode {}{}", name_, to_string(mode),
                                             is_usual ? ", which auto picks" : ""));
      else if (failure == errc::unsupported && mode == registration::window)
        out_->ok("registration", name_ + " has no mode window, and needs none");
      else
        out_->remark(
            mode == registration::region || usual.failure, "registration",
            fmt::format("{} fails in mode {}: {}", name_, to_string(mode), failure.detail()),
            fix_for_trial(mode, failure));
    }
  }

private:
  /// Keeps the addresses that have a GID.
  bool check_gids() {
    std::vector<std::string> lacking;
    for (std::string& address : std::exchange(addresses_, {}))
      (port_->gids.contains(address) ? addresses_ : lacking).push_back(std::move(address));
    if (!lacking.empty())
      out_->remark(addresses_.empty(), "GIDs",
                   fmt::format("{} has no GID for {}; the address is still tentative, or the GID "
                               "table is full",
                               name_, fmt::join(lacking, ", ")),
                   fmt::format("sudo ip link set dev {0} down && sudo ip link set dev {0} up",
                               shell_word(interface_)));
    return !addresses_.empty();
  }

  const machine* host_;
  const rdma_port* port_;
  report* out_;
  std::string name_;
  std::string interface_;
  std::vector<std::string> addresses_;
};

} // namespace

std::string fix_for_trial(registration mode, const error& failure) {
  if (failure == errc::no_memory)
    return raise_locked_memory();
  return mode == registration::window ? "rpcrdma ping --registration region URL"
                                      : "sudo dmesg --level=err,warn";
}

void check_devices(const machine& host, const std::set<std::string>& usable, report& out) {
  auto ports = read_ports(host);
  for (const rdma_port& port : ports)
    if (port.kind == wire_kind::other)
      out.note("devices", port.device + " has no reliable connections, which RPC over RDMA needs");
  std::erase_if(ports, [](const rdma_port& port) { return port.kind == wire_kind::other; });
  if (ports.empty())
    return out.finding("devices",
                       "this machine has no RDMA device; add Soft-RoCE (rxe) to an Ethernet "
                       "interface, or use iwarp:// addresses, which need none",
                       host.add_rxe());

  const bool has_active_port = std::ranges::any_of(ports, &rdma_port::is_active);
  for (const rdma_port& port : ports) {
    port_exam exam(host, port, out);
    if (!exam.check_state(has_active_port) || !exam.check_addresses())
      continue;
    if (usable.contains(port.device)) {
      exam.check_mtu();
      exam.check_registration();
    } else if (out.all(verdict::finding).empty()) {
      out.note("registration", port.device + " serves the kernel alone: it has no verbs node");
    }
  }
}

} // namespace rpcrdma::doctor
