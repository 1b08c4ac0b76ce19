// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One seeded run: a client and a server on the simulator, a mix of calls, and trouble.

#include "campaign/ledger.hpp"

#include <random>

namespace rpcrdma::campaign {

class scenario {
public:
  scenario(std::uint64_t seed, tally& seen);

  /// Each returns what went wrong, or nothing. A scenario runs once.
  [[nodiscard]] std::string run();
  /// A shorter run, whose only trouble is this fault after that many steps.
  [[nodiscard]] std::string run_with(sim::fault what, std::uint64_t after_steps);
  /// How many steps had passed when the last call completed.
  [[nodiscard]] std::uint64_t busy_steps() const noexcept { return busy_steps_; }

private:
  static constexpr const char* server_address = "rdma://127.0.0.1:1";

  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  std::size_t any_size() { return below(one_in(2) ? 64 : 2600); }
  std::size_t any_budget() { return std::size_t{one_in(3) ? 192U : 4096U} * 1024; }
  test::simulation::host& any_host() { return one_in(2) ? hosts_.client : hosts_.server; }
  sim::options any_device();
  connection_options any_options();

  // The applications: scenario.cpp.
  void start_server();
  void start_client();
  ledger::entry& start_call(bool hasty);
  void start_callback(bool hasty);
  void on_request(request call, context& owner);
  void answer(request call, context& owner);
  void answer_one();
  std::string play(int turns, bool troubled);
  void wind_down();
  void prove_recovery();
  std::string close();

  // What goes wrong: trouble.cpp.
  void make_trouble();
  void inject_fault();
  void cancel_one();
  void freeze_one();
  void exhaust_pool();
  void overrun_credits();
  void on_intruding_request(request call);
  void end_trouble();

  std::mt19937_64 random_;
  sim::options device_;
  test::simulation hosts_;
  tally* seen_;
  ledger book_;
  std::uint64_t busy_steps_ = 0;

  std::vector<call_id> calls_;
  std::vector<std::pair<connection, call_id>> callbacks_;
  std::vector<std::pair<request, context*>> held_;
  connection accepted_;
  std::optional<server> server_;
  std::optional<client> client_;

  static constexpr std::uint32_t intruder_xid = 0x8000'0000;
  std::vector<buffer> hoard_;
  std::optional<test::unruly_peer> intruder_;
  std::vector<request> intrusions_;
};

} // namespace rpcrdma::campaign
