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
    : channel_(std::move(channel)), watch_(loop, [this](std::uint32_t) { dispatch(); }),
      removals_(loop, [this] { report_removal(); }) {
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
    client->on_event(std::move(event));
  }
}

void event_channel::report_removal() {
  // A client may destroy others, so those not yet told wait on a list of their own.
  detail::intrusive_list<cm_client> affected;
  for (cm_client& client : clients_)
    if (const ibv_context* device = client.bound_device(); device != nullptr && is_removed(*device))
      affected.push_back(client);
  while (!affected.empty()) {
    cm_client& client = affected.front();
    clients_.push_back(client);
    client.on_event({.type = RDMA_CM_EVENT_DEVICE_REMOVAL});
  }
}

} // namespace rpcrdma::fabric::verbs
