// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One seeded run: a client and a server, a mix of calls, and trouble. What lies between the two is
// up to `rdma_scenario` or `tcp_scenario`.

#include "campaign/ledger.hpp"

#include <random>

namespace rpcrdma::campaign {

class scenario {
public:
  scenario(const scenario&) = delete;
  scenario& operator=(const scenario&) = delete;

  /// Returns what went wrong, or nothing. A scenario runs once.
  [[nodiscard]] std::string run();

protected:
  static constexpr std::uint32_t intruder_xid = 0x8000'0000;
  enum class side : std::uint8_t { client, server };

  scenario(std::uint64_t seed, tally& seen) : random_(seed), seen_(&seen), book_(seen) {}
  ~scenario() = default;

  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  connection_options any_options();
  std::string play(int turns, bool troubled);

  // The two hosts, and what lies between them.
  virtual context& context_of(side which) = 0;
  virtual engine& engine_of(side which) = 0;
  virtual std::size_t any_size() = 0;
  /// Makes `server_`. It may leave it empty while the device is away.
  virtual void listen(request_handler on_request) = 0;
  [[nodiscard]] virtual url server_address() const = 0;
  virtual void step(std::size_t most) = 0;
  virtual void pass_time(std::chrono::milliseconds duration) = 0;
  [[nodiscard]] virtual bool run_until(const std::function<bool()>& done,
                                       std::chrono::milliseconds limit) = 0;
  virtual void freeze(side which, bool frozen) = 0;
  virtual void inject_fault() = 0;
  /// A second client connects, and then sends calls without waiting for any reply.
  virtual void overrun_credits() = 0;
  [[nodiscard]] virtual std::size_t most_calls_held(std::size_t credits) const = 0;
  virtual void end_overrun() = 0;
  /// Ends every fault, and runs until nothing more happens.
  virtual void heal() = 0;
  virtual void check_at_rest() {}
  /// Ends both engines. Returns what was misused or has leaked, or nothing.
  [[nodiscard]] virtual std::string close_hosts() = 0;

  void start_server();
  void answer_all();

  std::mt19937_64 random_;
  tally* seen_;
  ledger book_;
  std::optional<server> server_;
  std::vector<request> intrusions_;

private:
  side any_side() { return one_in(2) ? side::client : side::server; }

  // The applications: scenario.cpp.
  void start_client();
  ledger::entry& start_call(bool hasty);
  void start_callback(bool hasty);
  void on_request(request call, context& owner);
  void answer(request call, context& owner);
  void answer_one();
  void wind_down();
  void prove_recovery();
  std::string close();

  // What goes wrong: trouble.cpp.
  void make_trouble();
  void cancel_one();
  void freeze_one();
  void exhaust_pool();
  void on_intruding_request(request call);
  void end_trouble();

  std::vector<call_id> calls_;
  std::vector<std::pair<connection, call_id>> callbacks_;
  std::vector<std::pair<request, context*>> held_;
  connection accepted_;
  std::optional<client> client_;
  std::vector<buffer> hoard_;
};

} // namespace rpcrdma::campaign
