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
    hosts_.network.run_for(std::chrono::milliseconds(below(one_in(8) ? 40'000 : 400)));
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
  case 11:
    hosts_.network.restore_device();
    break;
  default:
    inject_fault();
  }
}

void scenario::inject_fault() {
  const auto what = sim::fault(below(sim::fault_kinds));
  hosts_.network.inject(what, below(30));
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
  engine& side = *any_host().engine;
  hosts_.network.freeze(side);
  book_.note(&side == &*hosts_.client.engine ? "client frozen" : "server frozen");
  if (one_in(4))
    return;
  hosts_.network.run_for(std::chrono::milliseconds(below(one_in(4) ? 40'000 : 400)));
  hosts_.network.freeze(side, false);
}

void scenario::exhaust_pool() {
  if (!hoard_.empty()) {
    hoard_.clear();
    return;
  }
  context& owner = any_host().context;
  for (std::size_t size = std::size_t{4} << 20U; size >= 4096; size /= 2)
    if (buffer block = owner.try_allocate(size); !block.empty())
      hoard_.push_back(std::move(block));
  book_.expect(owner.try_allocate(1).empty(), "the pool cannot be exhausted");
  book_.note("pool exhausted");
}

/// A second client connects, and then sends calls without waiting for any reply.
void scenario::overrun_credits() {
  if (!intruder_) {
    intruder_.emplace(byte_string());
    intruder_->connect(hosts_.client, server_address);
    hosts_.step(20);
  }
  const bool was_open = intruder_->is_open();
  for (std::uint32_t xid = intruder_xid; xid < intruder_xid + 16; ++xid) {
    intruder_->send(test::from_words(
        test::join(test::word_string{xid, 1, 1, 0, 0, 0, 0}, test::call_words(xid))));
    hosts_.step(below(8));
  }
  if (was_open && intruder_->has_failed() && !intrusions_.empty())
    book_.note("overrunning peer closed");
}

void scenario::on_intruding_request(request call) {
  const std::size_t granted = call.connection().credits();
  intrusions_.push_back(std::move(call));
  book_.expect(intrusions_.size() <= 2 * granted, "a peer ran more than twice its credits");
}

void scenario::end_trouble() {
  hosts_.network.freeze(*hosts_.client.engine, false);
  hosts_.network.freeze(*hosts_.server.engine, false);
  hoard_.clear();
  intruder_.reset();
  intrusions_.clear();
}

} // namespace rpcrdma::campaign
