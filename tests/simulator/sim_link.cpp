// SPDX-License-Identifier: BSD-3-Clause
#include "simulator/sim_link.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::sim {
namespace {

// What InfiniBand pads private data to.
constexpr std::size_t request_data_size = 56;
constexpr std::size_t accept_data_size = 196;

} // namespace

sim_link::sim_link(std::shared_ptr<world> home, const endpoint& local, const endpoint& peer)
    : world_(std::move(home)), device_number_(world_->device_number), local_(local), peer_(peer) {
  world_->add(*this);
}

sim_link::~sim_link() {
  if (queue_pair_)
    world_->violations.emplace_back("an identifier was destroyed before its queue pair");
  if (stage_ == stage::routing)
    world_->incidents.push_back({"local close", state()});
  leave_peer();
  world_->remove(*this);
}

void sim_link::settle_on(host& owner) {
  host_ = &owner;
  deliver_.emplace(owner.loop(), [this] { deliver(); });
}

void sim_link::start(fabric::rc::link_events& events) {
  events_ = &events;
  ++world_->activity;
  if (!world_->device_present)
    end(errc::no_device, "there is no RDMA device");
  else if (stage_ != stage::over)
    pending_.push_back(event::routed);
}

std::unique_ptr<fabric::rc::adapter> sim_link::open_adapter() {
  return std::make_unique<sim_adapter>(world_);
}

bool sim_link::device_is_gone() const noexcept { return device_number_ != world_->device_number; }

int sim_link::create_queue_pair(ibv_pd& domain, fabric::rc::completion_source& completions,
                                fabric::rc::queue_shape& shape) {
  if (shape.sends > world_->device.queue_depth) {
    world_->violations.emplace_back("a send queue is deeper than the device allows");
    return EINVAL;
  }
  shape.inline_size =
      std::min({shape.inline_size, world_->device.inline_size, sim_queue_pair::max_inline});
  queue_pair_.emplace(*world_, domain, static_cast<sim_completions&>(completions), shape);
  return 0;
}

error sim_link::offer(std::span<const std::byte> private_data) {
  if (private_data.size() > request_data_size)
    world_->violations.emplace_back("private data is longer than 56 bytes");
  if (stage_ == stage::over)
    return cause_;
  own_private_data_.assign(private_data.begin(), private_data.end());
  own_private_data_.resize(passive_ ? accept_data_size : request_data_size);
  stage_ = stage::requesting;
  if (passive_) {
    other_->peer_private_data_ = own_private_data_;
    for (sim_link* side : {this, other_}) {
      if (side->stage_ == stage::over)
        continue;
      side->was_connected_ = true;
      side->stage_ = stage::connected;
      side->pending_.push_back(event::connected);
    }
  }
  return {};
}

void sim_link::reach_listener() {
  const auto found = std::ranges::find_if(
      world_->listeners, [&](const sim_listener* each) { return each->covers(peer_); });
  if (found == world_->listeners.end() || world_->strikes(fault::refused_connect)) {
    end(errc::refused, "refused: nothing listens there");
    return;
  }
  auto passive = std::make_unique<sim_link>(world_, peer_, local_);
  passive->passive_ = true;
  passive->other_ = this;
  passive->peer_private_data_ = own_private_data_;
  other_ = passive.get();
  stage_ = stage::offered;
  (*found)->enqueue(std::move(passive));
}

int sim_link::post(ibv_send_wr& chain, ibv_send_wr*& refused) noexcept {
  if (stage_ < stage::connected)
    world_->violations.emplace_back("work was posted before the connection was up");
  return queue_pair_->post(chain, refused);
}

int sim_link::post(ibv_recv_wr& chain, ibv_recv_wr*& refused) noexcept {
  return queue_pair_->post(chain, refused);
}

void sim_link::disconnect() noexcept {
  ++world_->activity;
  world_->incidents.push_back({"local close", state()});
  queue_pair_->break_down();
  leave_peer();
  stage_ = stage::over;
}

void sim_link::leave_peer() noexcept {
  if (other_ == nullptr)
    return;
  if (other_->stage_ == stage::offered)
    other_->end(errc::refused, "refused by the listener");
  else
    other_->end(errc::connection_lost, "closed by the peer");
  std::exchange(other_, nullptr)->other_ = nullptr;
}

void sim_link::end(errc code, std::string_view why) {
  if (std::exchange(stage_, stage::over) == stage::over)
    return;
  cause_ = {code, fmt::format("the connection with {}: {}", peer_.to_string(), why)};
  pending_.push_back(event::broken);
}

std::string_view sim_link::state() const noexcept {
  switch (stage_) {
  case stage::routing:
    return passive_ ? "accepting" : "resolving";
  case stage::requesting:
    return "requesting";
  case stage::offered:
    return "awaiting the accept";
  case stage::connected:
    return pending_.empty() ? "open" : "connected, and not yet told";
  case stage::over:
    break;
  }
  return "ending";
}

bool sim_link::repeat_events() {
  if (!was_connected_)
    return false;
  pending_.insert(pending_.end(), {event::routed, event::connected});
  if (cause_)
    pending_.push_back(event::broken);
  return true;
}

bool sim_link::suffer(fault what) {
  const incident noted{name_of(what), state()};
  if ((what == fault::repeated_event && !repeat_events()) || (what == fault::flush && !queue_pair_))
    return false;
  world_->incidents.push_back(noted);
  if (what == fault::disconnect || what == fault::device_removal)
    other_ = nullptr;
  if (what == fault::disconnect || what == fault::connection_error)
    end(errc::connection_lost, "the network broke");
  if (what == fault::device_removal)
    end(errc::device_removed, "device sim0 has been removed");
  if (queue_pair_ && (what == fault::device_removal || what == fault::flush))
    queue_pair_->break_down();
  return true;
}

bool sim_link::advance() {
  if (events_ == nullptr || host_->frozen)
    return false;
  if (stage_ == stage::requesting) {
    reach_listener();
    return true;
  }
  const bool has_event = !pending_.empty() && !deliver_->is_linked();
  const bool peer_frozen = other_ != nullptr && other_->host_ != nullptr && other_->host_->frozen;
  if (queue_pair_ && !peer_frozen && (!has_event || world_->roll(2) == 0) &&
      queue_pair_->advance(other_ != nullptr && other_->queue_pair_ ? &*other_->queue_pair_
                                                                    : nullptr))
    return true;
  if (has_event)
    deliver_->schedule();
  return has_event;
}

void sim_link::deliver() {
  const event next = pending_.front();
  pending_.erase(pending_.begin());
  ++world_->activity;
  switch (next) {
  case event::routed:
    events_->on_routed();
    break;
  case event::connected:
    events_->on_connected(peer_private_data_);
    break;
  case event::broken:
    events_->on_broken(cause_);
    break;
  }
}

} // namespace rpcrdma::sim
