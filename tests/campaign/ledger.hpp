// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What one run's applications have asked for and been told, and the checks on that.

#include "simulator/network.hpp"
#include "transport/echo_protocol.hpp"

#include <deque>
#include <map>

namespace rpcrdma::campaign {

using test::byte_string;

/// How often each thing has happened, over many runs.
struct tally {
  std::map<std::string_view, std::uint64_t> events; ///< The library's counters among them.
  std::map<sim::incident, std::uint64_t> incidents;
};

class ledger {
public:
  /// Where a call's payload lies.
  enum class memory_kind : std::uint8_t { lent, pool, region, kept_pool };

  struct entry {
    std::uint32_t xid = 0;
    byte_string arguments; ///< The results are the same.
    byte_string memory;    ///< For the library: the arguments, and then room for one result.
    buffer kept; ///< A copy of that in the pool, to which the application keeps a reference.
    bool repeatable = false;
    bool may_have_run = true;
    bool succeeded = false;
    int completions = 0;
    int runs = 0;
  };

  explicit ledger(tally& seen) noexcept : seen_(&seen) {}
  void watch_keys_of(const sim::network& network) noexcept { network_ = &network; }

  /// Keeps the first thing that does not hold.
  void expect(bool holds, std::string_view otherwise, std::string_view detail = {});
  [[nodiscard]] const std::string& fault() const noexcept { return fault_; }
  void note(std::string_view event) { ++seen_->events[event]; }

  /// A call of the echo protocol, with room for its first result.
  entry& add(const std::vector<std::size_t>& items, std::size_t plain);
  [[nodiscard]] static buffer memory_of(entry& call, memory_kind kind, context& owner);
  [[nodiscard]] reply_handler handler_for(entry& call);
  /// A handler has got this call.
  void on_run(const request& call);
  /// Replies from memory that is overwritten as soon as the library says that it is done with it.
  void reply_from_own_memory(request call, context& owner);

  [[nodiscard]] bool all_completed() const noexcept { return outstanding_ == 0; }
  /// Once nothing moves any more.
  void audit();

  bool failures_expected = false;

private:
  void on_outcome(entry& call, const error& failure, const reply& answer);

  const sim::network* network_ = nullptr;
  tally* seen_;
  std::string fault_;
  std::deque<entry> calls_; ///< By XID.
  std::deque<byte_string> replies_;
  std::size_t outstanding_ = 0;
  int replies_under_way_ = 0;
};

} // namespace rpcrdma::campaign
