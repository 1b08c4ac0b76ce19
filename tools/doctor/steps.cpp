// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/steps.hpp"

#include "doctor/checks.hpp"
#include "doctor/ports.hpp"
#include "doctor/watched.hpp"
#include "posix/descriptor.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netinet/in.h>

#include <algorithm>

namespace rpcrdma::doctor {
namespace {

enum class step : std::size_t { name, route, device, connect, negotiation, null_call };

using progress = watched<std::vector<entry>>;

std::string look_up_command(const std::string& host) {
  return "getent ahosts -- " + shell_word(host);
}

std::string trace_command(const std::string& host) { return "tracepath -n -- " + shell_word(host); }

class walker {
public:
  walker(target goal, machine host, progress& seen)
      : goal_(std::move(goal)), host_(std::move(host)), seen_(&seen) {}

  /// As a client does, it tries each of the host's addresses. It reports the one that got furthest.
  void walk() {
    if (!resolve())
      return;
    std::vector<std::pair<step, entry>> furthest;
    for (const endpoint& peer : peers_) {
      trail_.clear();
      if (find_route(peer) && find_device() && call(peer))
        return;
      if (furthest.empty() || trail_.back().first > furthest.back().first)
        furthest = trail_;
    }
    for (const auto& [which, each] : furthest)
      publish(which, each);
  }

private:
  void publish(step which, const entry& outcome) {
    seen_->update([&](std::vector<entry>& steps) {
      const auto index = static_cast<std::size_t>(which);
      steps[index] = {outcome.verdict, steps[index].check, outcome.text, outcome.fix};
      for (std::size_t later = index + 1; later < steps.size(); ++later)
        steps[later] = {verdict::skipped, steps[later].check};
    });
  }
  bool record(step which, entry outcome) {
    publish(which, outcome);
    return trail_.emplace_back(which, std::move(outcome)).second.verdict != verdict::finding;
  }
  bool pass(step which, std::string text) {
    return record(which, {verdict::ok, {}, std::move(text)});
  }
  bool fail(step which, std::string cause, std::string fix) {
    return record(which, {verdict::finding, {}, std::move(cause), std::move(fix)});
  }

  bool resolve() {
    std::string name = goal_.server.host;
    try {
      peers_ = goal_.server.resolve();
      name = goal_.transport.connection.source;
      sources_ = source_addresses(goal_.transport.connection);
    } catch (const exception& failure) {
      return fail(step::name, failure.what(), look_up_command(name));
    }
    std::vector<std::string> hosts;
    std::ranges::transform(peers_, std::back_inserter(hosts), &endpoint::host);
    return pass(step::name, fmt::format("{} is {}", goal_.server.host, fmt::join(hosts, ", ")));
  }

  /// Connecting a UDP socket asks the routing table, and sends nothing.
  bool find_route(const endpoint& peer) {
    const posix::descriptor probe(::socket(peer.data()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const auto source = std::ranges::find(sources_, peer.size(), &endpoint::size);
    if (!sources_.empty() &&
        (source == sources_.end() || ::bind(probe.get(), source->data(), source->size()) != 0))
      return fail(step::route,
                  fmt::format("{} is no address of this machine that can reach {}",
                              goal_.transport.connection.source, peer.host()),
                  "ip -brief address");
    sockaddr_storage storage{};
    auto* local = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (!probe || ::connect(probe.get(), peer.data(), peer.size()) != 0 ||
        ::getsockname(probe.get(), local, &size) != 0) {
      const int number = errno;
      return fail(step::route,
                  fmt::format("no route to {} ({})", peer.host(), posix::errno_text(number)),
                  fmt::format("sudo ip route add {} via GATEWAY", shell_word(peer.host())));
    }
    local_ = endpoint(*local).host();
    interface_ = host_.interface_of(local_);
    return pass(step::route, fmt::format("to {} from {}{}{}", peer.host(), local_,
                                         interface_.empty() ? "" : " on ", interface_));
  }

  /// rdma_cm has the last word on the device, in `call`.
  bool find_device() {
    if (goal_.server.scheme == scheme::iwarp)
      return pass(step::device, "iwarp:// needs none");
    if (!host_.has_devices())
      return fail(step::device, "this machine has no RDMA device; add rxe, or use iwarp://",
                  host_.add_rxe(interface_));
    // Going on would make the kernel load them.
    if (!host_.has_verbs() || !host_.has_rdma_cm())
      return fail(step::device, "rdma_ucm is not loaded", "sudo modprobe rdma_ucm");
    devices_.clear();
    for (const rdma_port& port : read_ports(host_))
      if (port.interfaces.contains(interface_))
        devices_.insert(port.device);
    return pass(step::device, devices_.empty() ? "left to rdma_cm"
                                               : fmt::format("{}", fmt::join(devices_, " or ")));
  }

  bool call(const endpoint& peer) {
    url address = goal_.server;
    address.host = peer.host();
    client_options options{.transport = goal_.transport.connection, .reconnect_attempts = 0};
    options.transport.connect_timeout = goal_.limit;
    connected_ = false;
    options.on_connect = [this](const connection& opened) { on_connect(opened.info()); };
    std::optional<error> closed;
    options.on_close = [&](const connection&, const error& why) { closed = why; };
    try {
      context owner(goal_.transport.context);
      engine driver(owner);
      client requester(driver, address, std::move(options));
      while (!connected_ && !closed)
        driver.run_once();
      if (closed)
        return explain_failure(*closed, peer);
      std::optional<bool> answered;
      requester.call(requester.start_call(goal_.program, goal_.version, 0),
                     {.timeout = goal_.limit}, [&](const error& failure, const reply& answer) {
                       answered = failure
                                      ? explain_failure(failure, peer)
                                      : on_reply(answer.header(), requester.connection().credits());
                     });
      while (!answered)
        driver.run_once();
      return *answered;
    } catch (const exception& failure) {
      return explain_failure(failure.cause(), peer);
    }
  }

  void on_connect(const connection_info& link) {
    connected_ = true;
    if (goal_.server.scheme == scheme::rdma)
      pass(step::device, link.device);
    pass(step::connect,
         fmt::format("to {} from {}", link.peer.to_string(), link.local.to_string()));
    pass(step::negotiation,
         fmt::format("inline {} bytes out and {} in, registration {}, remote invalidation {}",
                     link.send_threshold, link.receive_threshold, to_string(link.registration),
                     link.remote_invalidation ? "on" : "off"));
  }

  /// Any RPC reply shows that the transport works.
  bool on_reply(const wire::reply_header& header, std::uint32_t credits) {
    const bool served = !header.denied && header.accepted == wire::accept_status::success;
    return record(step::null_call,
                  {served ? verdict::ok : verdict::note,
                   {},
                   fmt::format("{} (program {}, version {}), with {} credits",
                               wire::describe(header), goal_.program, goal_.version, credits)});
  }

  bool explain_failure(const error& failure, const endpoint& peer) {
    const std::string& cause = failure.detail();
    const bool on_device = goal_.server.scheme == scheme::rdma;
    const auto on_server = [&](const std::string& command) {
      return peer.host() == local_
                 ? command
                 : fmt::format("ssh {} {}", shell_word(peer.host()), shell_word(command));
    };
    const auto show_listener =
        on_server(on_device ? "rdma resource show cm_id"
                            : fmt::format("sudo ss -tlnp sport = {}", peer.port()));
    if (failure == errc::no_memory)
      return fail(connected_ ? step::null_call : step::device, cause, raise_locked_memory());
    if (failure == errc::peer_version)
      return fail(step::negotiation, cause, show_listener);
    if (connected_)
      return fail(step::null_call, cause, on_server("sudo journalctl -n 50"));
    if (failure == errc::no_device || failure == errc::device_removed)
      return fail(step::device, cause,
                  devices_.empty() ? host_.add_rxe(interface_) : "sudo rpcrdma doctor");
    if (on_device && failure == errc::unsupported)
      return fail(step::device, cause,
                  "rpcrdma doctor --registration auto " + shell_word(goal_.server.to_string()));
    if (failure == errc::protocol_violation || failure == errc::unsupported) {
      pass(step::connect, "to " + peer.to_string());
      return fail(step::negotiation, cause, show_listener);
    }
    if (refusal_of(failure) == refusal::server_full)
      return fail(step::connect,
                  cause + ". See who is connected, or restart it with a higher --max-connections",
                  on_server(on_device ? "rdma resource show cm_id"
                                      : fmt::format("sudo ss -tnp sport = {}", peer.port())));
    if (refusal_of(failure) == refusal::rejected)
      return fail(step::connect,
                  fmt::format("{}. The server is running: see in its log whether it allows {}",
                              cause, local_),
                  on_server("sudo journalctl -n 50"));
    if (failure == errc::refused && on_device)
      return fail(
          step::connect, cause + ". Start the server, or give Linux's nfsd that port",
          on_server(fmt::format("echo rdma {} | sudo tee /proc/fs/nfsd/portlist", peer.port())));
    if (failure == errc::refused)
      return fail(
          step::connect, cause + ". Start the server, or a gateway to one on TCP",
          on_server(fmt::format("rpcrdma gateway --listen {} --to tcp://127.0.0.1 --allow {}",
                                shell_word("iwarp://" + peer.to_string()), shell_word(local_))));
    return fail(step::connect, cause, trace_command(peer.host()));
  }

  target goal_;
  machine host_;
  progress* seen_;
  std::vector<endpoint> peers_;
  std::vector<endpoint> sources_;

  // Of the address that is being tried.
  std::vector<std::pair<step, entry>> trail_;
  std::string local_;
  std::string interface_;
  std::set<std::string> devices_;
  bool connected_ = false;
};

} // namespace

void walk_to(const target& goal, const machine& host, report& out) {
  auto [steps, abandoned] =
      progress::run({{.check = "name"},
                     {.check = "route"},
                     {.check = "device"},
                     {.check = "connect"},
                     {.check = "negotiation"},
                     {.check = "NULL call"}},
                    goal.limit, [goal, host](progress& seen) { walker(goal, host, seen).walk(); });
  out.steps = std::move(steps);
  out.abandoned = abandoned;
  if (!abandoned)
    return;
  const auto blocked = std::ranges::find_if(out.steps, [](const entry& each) {
    return each.verdict == verdict::skipped || each.verdict == verdict::finding;
  });
  if (blocked != out.steps.end() && blocked->verdict == verdict::skipped)
    *blocked = {verdict::finding, blocked->check,
                fmt::format("no answer for {} in {} ms", goal.server.host, goal.limit.count()),
                (blocked == out.steps.begin() ? look_up_command : trace_command)(goal.server.host)};
}

} // namespace rpcrdma::doctor
