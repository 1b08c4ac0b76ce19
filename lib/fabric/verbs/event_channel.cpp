// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/event_channel.hpp"

#include "fabric/rc/errors.hpp"
#include "fabric/verbs/diagnosis.hpp"

#include <fcntl.h>

#include <cerrno>

namespace rpcrdma::fabric::verbs {
namespace {

struct current_channel {
  std::shared_ptr<event_channel> channel;
};

constexpr unsigned events_per_pass = 32;
constexpr unsigned sweeps_after_removal = 100;
constexpr std::chrono::milliseconds sweep_interval{50};

cm_event copy_event(const rdma_cm_event& native) {
  const rdma_conn_param& offer = native.param.conn;
  const auto* bytes = static_cast<const std::byte*>(offer.private_data);
  return {native.event,
          native.status,
          native.id,
          {bytes, bytes + (bytes != nullptr ? offer.private_data_len : 0)},
          offer.responder_resources,
          offer.initiator_depth};
}

} // namespace

std::shared_ptr<event_channel> event_channel::of(event_loop& loop, std::string_view action) {
  auto& current = loop.services().use<current_channel>().channel;
  if (!current || current->lost_) {
    cm_channel opened(rdma_create_event_channel());
    if (!opened || ::fcntl(opened->fd, F_SETFL, O_NONBLOCK) != 0)
      throw exception(explain_no_channel(action, errno));
    current = std::make_shared<event_channel>(loop, std::move(opened));
  }
  return current;
}

event_channel::event_channel(event_loop& loop, cm_channel channel)
    : loop_(&loop), channel_(std::move(channel)),
      watch_(loop, [this](std::uint32_t) { dispatch(); }),
      sweep_(loop, [this] { close_removed_devices(); }) {
  watch_.set(channel_->fd, EPOLLIN);
}

cm_id event_channel::create_id(cm_client& client, std::string_view action) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel_.get(), &id, &client, RDMA_PS_TCP) != 0)
    throw exception(rc::call_failure(action, errno));
  clients_.push_back(client);
  return cm_id(id);
}

int event_channel::adopt(rdma_cm_id& id, cm_client& client) noexcept {
  if (rdma_migrate_id(&id, channel_.get()) != 0)
    return errno;
  id.context = &client;
  clients_.push_back(client);
  return 0;
}

void event_channel::dispatch() {
  for (unsigned count = 0; count < events_per_pass; ++count) {
    rdma_cm_event* native = nullptr;
    if (rdma_get_cm_event(channel_.get(), &native) != 0) {
      if (errno != EACCES)
        return;
      // The channel stays readable, so watching it any longer would spin.
      watch_.stop();
      while (!clients_.empty())
        clients_.pop_front().on_channel_lost(EACCES);
      lost_ = true;
      return;
    }
    cm_event event = copy_event(*native);
    const bool is_request = event.type == RDMA_CM_EVENT_CONNECT_REQUEST;
    auto* client = static_cast<cm_client*>((is_request ? native->listen_id : native->id)->context);
    rdma_ack_cm_event(native);
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      sweeps_left_ = sweeps_after_removal;
      sweep_.set(loop_->now() + sweep_interval);
    }
    client->on_event(std::move(event));
  }
}

// librdmacm keeps a device open until it next lists the devices and misses it. With rxe and siw the
// removal waits for that, and the device leaves the list only once every identifier has gone.
void event_channel::close_removed_devices() {
  if (ibv_context** devices = rdma_get_devices(nullptr))
    rdma_free_devices(devices);
  if (--sweeps_left_ != 0)
    sweep_.set(loop_->now() + sweep_interval);
}

} // namespace rpcrdma::fabric::verbs
