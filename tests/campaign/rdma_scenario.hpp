// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "campaign/scenario.hpp"
#include "support/simulation.hpp"

namespace rpcrdma::campaign {

/// A scenario on the simulated adapter.
class rdma_scenario final : public scenario {
public:
  rdma_scenario(std::uint64_t seed, tally& seen);

  /// In place of `run`: a shorter run, whose only trouble is this fault after that many steps.
  [[nodiscard]] std::string run_with(sim::fault what, std::uint64_t after_steps);
  /// How many steps had passed when the last call completed.
  [[nodiscard]] std::uint64_t busy_steps() const noexcept { return busy_steps_; }

private:
  sim::options any_device();
  std::size_t any_budget() { return std::size_t{one_in(3) ? 192U : 4096U} * 1024; }
  test::simulation::host& host_of(side which) {
    return which == side::client ? hosts_.client : hosts_.server;
  }

  context& context_of(side which) override { return host_of(which).context; }
  engine& engine_of(side which) override { return *host_of(which).engine; }
  std::size_t any_size() override { return below(one_in(2) ? 64 : 2600); }
  void listen(request_handler on_request) override;
  [[nodiscard]] url server_address() const override { return "rdma://127.0.0.1:1"; }
  void step(std::size_t most) override { hosts_.step(most); }
  void pass_time(std::chrono::milliseconds duration) override { hosts_.network.run_for(duration); }
  bool run_until(const std::function<bool()>& done, std::chrono::milliseconds limit) override;
  void freeze(side which, bool frozen) override { hosts_.network.freeze(engine_of(which), frozen); }
  void inject_fault() override;
  void overrun_credits() override;
  [[nodiscard]] std::size_t most_calls_held(std::size_t credits) const override {
    return 2 * credits;
  }
  void end_overrun() override { intruder_.reset(); }
  void heal() override;
  void check_at_rest() override;
  std::string close_hosts() override;

  sim::options device_;
  test::simulation hosts_;
  std::uint64_t busy_steps_ = 0;
  std::optional<test::unruly_peer> intruder_;
};

} // namespace rpcrdma::campaign
