// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "campaign/scenario.hpp"
#include "support/record_relay.hpp"
#include "support/tcp_hosts.hpp"

namespace rpcrdma::campaign {

/// A scenario on loopback sockets, through a relay that cuts, delays and resets. The seed decides
/// all but how much the kernel takes in one system call.
class tcp_scenario final : public scenario {
public:
  tcp_scenario(std::uint64_t seed, tally& seen);

private:
  std::size_t any_budget() { return std::size_t{one_in(3) ? 1U : 4U} << 20U; }
  std::size_t any_cut() { return 1 + below(one_in(4) ? 12 : 100'000); }
  bool step_network();
  test::tcp_hosts::host& host_of(side which) {
    return which == side::client ? hosts_.client : hosts_.server;
  }

  context& context_of(side which) override { return host_of(which).context; }
  engine& engine_of(side which) override { return *host_of(which).engine; }
  /// Some calls are longer than a socket takes at once.
  std::size_t any_size() override {
    return below(std::array{64U, 2600U, 65'000U, 65'000U}[below(4)]);
  }
  void listen(request_handler on_request) override;
  [[nodiscard]] url server_address() const override { return relay_.address(); }
  void step(std::size_t most) override;
  void pass_time(std::chrono::milliseconds duration) override;
  bool run_until(const std::function<bool()>& done, std::chrono::milliseconds limit) override;
  void freeze(side which, bool frozen) override { host_of(which).frozen = frozen; }
  void inject_fault() override;
  void overrun_credits() override;
  [[nodiscard]] std::size_t most_calls_held(std::size_t credits) const override { return credits; }
  void end_overrun() override { intruder_.reset(); }
  void heal() override;
  std::string close_hosts() override { return hosts_.close(); }

  test::tcp_hosts hosts_;
  bool in_fragments_;
  std::size_t blocked_steps_ = 0; ///< For so many more, the relay stands still.
  test::record_relay relay_;
  std::optional<test::raw_socket> intruder_;
};

} // namespace rpcrdma::campaign
