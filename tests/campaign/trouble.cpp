// SPDX-License-Identifier: BSD-3-Clause

// What goes wrong in a scenario.

#include "campaign/scenario.hpp"

namespace rpcrdma::campaign {

void scenario::make_trouble() {
  switch (below(20)) {
  case 0:
  case 1:
    cancel_one();
    break;
  case 2:
  case 3:
    freeze_one();
    break;
  case 4:
  case 5:
    pass_time(std::chrono::milliseconds(below(one_in(8) ? 40'000 : 400)));
    break;
  case 6:
    (one_in(2) ? accepted_ : client_->connection()).close();
    break;
  case 7:
    if (one_in(2))
      start_server();
    else
      start_client();
    break;
  case 8:
    exhaust_pool();
    break;
  case 9:
    overrun_credits();
    break;
  case 10:
    if (!held_.empty())
      held_.pop_back();
    break;
  default:
    inject_fault();
  }
}

void scenario::cancel_one() {
  if (!callbacks_.empty() && one_in(4)) {
    const auto& [via, id] = callbacks_[below(callbacks_.size())];
    via.cancel(id);
  } else if (!calls_.empty()) {
    client_->cancel(calls_[calls_.size() - 1 - below(std::min<std::size_t>(calls_.size(), 3))]);
  }
}

/// It stays frozen over the next turns, or only while time passes.
void scenario::freeze_one() {
  const side frozen = any_side();
  freeze(frozen, true);
  book_.note(frozen == side::client ? "client frozen" : "server frozen");
  if (one_in(4))
    return;
  pass_time(std::chrono::milliseconds(below(one_in(4) ? 40'000 : 400)));
  freeze(frozen, false);
}

void scenario::exhaust_pool() {
  if (!hoard_.empty()) {
    hoard_.clear();
    return;
  }
  context& owner = context_of(any_side());
  for (std::size_t size = std::size_t{4} << 20U; size >= 4096; size /= 2)
    if (buffer block = owner.try_allocate(size); !block.empty())
      hoard_.push_back(std::move(block));
  book_.expect(owner.try_allocate(1).empty(), "the pool cannot be exhausted");
  book_.note("pool exhausted");
}

void scenario::on_intruding_request(request call) {
  const std::size_t granted = call.connection().credits();
  intrusions_.push_back(std::move(call));
  book_.expect(intrusions_.size() <= most_calls_held(granted), "a peer ran more calls than it may");
}

void scenario::end_trouble() {
  freeze(side::client, false);
  freeze(side::server, false);
  hoard_.clear();
  end_overrun();
  intrusions_.clear();
}

} // namespace rpcrdma::campaign
