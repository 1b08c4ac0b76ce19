// SPDX-License-Identifier: BSD-3-Clause
#include "campaign/tcp_scenario.hpp"

namespace rpcrdma::campaign {

tcp_scenario::tcp_scenario(std::uint64_t seed, tally& seen)
    : scenario(seed, seen), hosts_{any_budget(), any_budget()}, in_fragments_(one_in(3)),
      relay_({}, {.fragment = [this] { return in_fragments_ ? any_cut() : SIZE_MAX; },
                  .read = [this] { return any_cut(); },
                  .write = [this] { return any_cut(); }}) {}

/// The stall limit is long, since the kernel's own delays are not on the hosts' clock.
void tcp_scenario::listen(request_handler on_request) {
  relay_.server = server_
                      .emplace(*hosts_.server.engine, "tcp://127.0.0.1:0", std::move(on_request),
                               server_options{.transport = any_options(),
                                              .stall_timeout = std::chrono::hours(1)})
                      .address();
}

bool tcp_scenario::step_network() {
  if (blocked_steps_ != 0) {
    --blocked_steps_;
    return true;
  }
  return relay_.step();
}

void tcp_scenario::step(std::size_t most) {
  for (; most != 0; --most) {
    if (one_in(2))
      step_network();
    else
      host_of(one_in(2) ? side::client : side::server).poll();
  }
}

void tcp_scenario::pass_time(std::chrono::milliseconds duration) {
  hosts_.pass_time(duration);
  step(4);
}

bool tcp_scenario::run_until(const std::function<bool()>& done, std::chrono::milliseconds limit) {
  return hosts_.run_until(done, [this] { return step_network(); }, limit);
}

void tcp_scenario::inject_fault() {
  if (one_in(4)) {
    relay_.reset();
    book_.note("connection reset");
  } else {
    blocked_steps_ = below(60);
    book_.note("network blocked");
  }
}

void tcp_scenario::overrun_credits() {
  if (!intruder_)
    intruder_.emplace(server_->address());
  for (std::uint32_t xid = intruder_xid; xid < intruder_xid + 16; ++xid) {
    intruder_->queue(test::as_record(test::from_words(test::call_words(xid))));
    intruder_->send();
    step(below(8));
  }
  if (!intrusions_.empty() && intrusions_.size() == intrusions_.back().connection().credits())
    book_.note("overrunning peer held back");
}

/// The client may still have a connection that the relay is about to end.
void tcp_scenario::heal() {
  const auto keep_answering = [this] {
    answer_all();
    return false;
  };
  std::ignore = run_until(keep_answering, std::chrono::milliseconds(100));
}

} // namespace rpcrdma::campaign
