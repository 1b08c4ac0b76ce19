// SPDX-License-Identifier: BSD-3-Clause
#include "mlx5/mock/connection_manager.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <list>

namespace rpcrdma::test::mlx5 {
namespace {

connection_manager* manager = nullptr;

struct queued_event : rdma_cm_event {
  std::vector<char> private_data;
};

/// Its descriptor is readable while it has events.
struct event_queue : rdma_event_channel {
  std::list<queued_event> events;

  void update_descriptor() const {
    eventfd_t ignored = 0;
    ::eventfd_read(fd, &ignored);
    ::eventfd_write(fd, events.size());
  }
};

struct identifier : rdma_cm_id {
  identifier* peer = nullptr;
  bool listens = false;
  bool awaits_ready_to_use = false;
};

event_queue& queue_of(rdma_event_channel* channel) { return *static_cast<event_queue*>(channel); }
identifier& whole(rdma_cm_id* id) { return *static_cast<identifier*>(id); }

int fail_with(int number) {
  errno = number;
  return -1;
}

queued_event& tell(rdma_cm_id* id, rdma_cm_event_type type, const rdma_conn_param& terms = {}) {
  queued_event& event = queue_of(id->channel).events.emplace_back();
  const auto* bytes = static_cast<const char*>(terms.private_data);
  event.id = id;
  event.event = type;
  event.param.conn = terms;
  event.private_data.assign(bytes, bytes + terms.private_data_len);
  queue_of(id->channel).update_descriptor();
  return event;
}

/// Takes an identifier's events off its channel.
std::list<queued_event> withdraw(rdma_cm_id* id) {
  std::list<queued_event> taken;
  event_queue& queue = queue_of(id->channel);
  std::ranges::copy_if(queue.events, std::back_inserter(taken),
                       [&](const queued_event& each) { return each.id == id; });
  queue.events.remove_if([&](const queued_event& each) { return each.id == id; });
  queue.update_descriptor();
  return taken;
}

void move_to(ibv_qp* pair, ibv_qp_state state, const ibv_qp* peer = nullptr) {
  ibv_qp_attr change{};
  change.qp_state = state;
  change.dest_qp_num = peer != nullptr ? peer->qp_num : 0;
  ibv_modify_qp(pair, &change, IBV_QP_STATE | (peer != nullptr ? IBV_QP_DEST_QPN : 0));
}

void bind_to(rdma_cm_id* id, const sockaddr* address) {
  std::memcpy(&id->route.addr.src_sin, address, sizeof(sockaddr_in));
  id->verbs = manager->device;
  id->port_num = 1;
}

void part(identifier& leaving, rdma_cm_event_type type) {
  if (identifier* peer = std::exchange(leaving.peer, nullptr)) {
    peer->peer = nullptr;
    tell(peer, type);
  }
}

} // namespace

connection_manager::connection_manager(kernel& below) : device(below.device()) { manager = this; }
connection_manager::~connection_manager() { manager = nullptr; }

void connection_manager::raise(rdma_cm_event_type type, std::uint32_t queue_pair) {
  for (rdma_cm_id* id : identifiers)
    if (id->qp != nullptr && id->qp->qp_num == queue_pair)
      tell(id, type);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  return new event_queue{{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)}, {}};
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  ::close(channel->fd);
  delete &queue_of(channel);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  event_queue& queue = queue_of(channel);
  if (queue.events.empty())
    return fail_with(EAGAIN);
  auto* next = new queued_event(std::move(queue.events.front()));
  next->param.conn.private_data = next->private_data.data();
  queue.events.pop_front();
  queue.update_descriptor();
  *event = next;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  delete static_cast<queued_event*>(event);
  return 0;
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space) {
  *id = manager->identifiers.emplace_back(new identifier{});
  (*id)->channel = channel;
  (*id)->context = context;
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  part(whole(id), RDMA_CM_EVENT_DISCONNECTED);
  withdraw(id);
  std::erase(manager->identifiers, id);
  delete &whole(id);
  return 0;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  queue_of(channel).events.splice(queue_of(channel).events.end(), withdraw(id));
  queue_of(channel).update_descriptor();
  id->channel = channel;
  return 0;
}

int rdma_set_option(rdma_cm_id*, int, int, void*, std::size_t) { return 0; }

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  bind_to(id, address);
  return 0;
}

int rdma_listen(rdma_cm_id* id, int) {
  whole(id).listens = true;
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr*, sockaddr* peer, int) {
  bind_to(id, peer);
  id->route.addr.dst_sin = id->route.addr.src_sin;
  tell(id, RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int rdma_resolve_route(rdma_cm_id* id, int) {
  tell(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* wanted) {
  id->qp = ibv_create_qp(domain, wanted);
  if (id->qp == nullptr)
    return -1;
  move_to(id->qp, IBV_QPS_INIT);
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) { ibv_destroy_qp(std::exchange(id->qp, nullptr)); }

int rdma_connect(rdma_cm_id* id, rdma_conn_param* terms) {
  if (manager->connect_failure != 0)
    return fail_with(manager->connect_failure);
  const auto found = std::ranges::find_if(manager->identifiers, [&](rdma_cm_id* each) {
    return whole(each).listens &&
           each->route.addr.src_sin.sin_port == id->route.addr.dst_sin.sin_port;
  });
  if (found == manager->identifiers.end())
    return fail_with(ECONNREFUSED);
  rdma_cm_id* listener = *found;
  rdma_cm_id* passive = nullptr;
  rdma_create_id(listener->channel, &passive, listener->context, RDMA_PS_TCP);
  bind_to(passive, &id->route.addr.dst_addr);
  passive->route.addr.dst_sin = id->route.addr.src_sin;
  whole(passive).peer = &whole(id);
  whole(id).peer = &whole(passive);
  tell(passive, RDMA_CM_EVENT_CONNECT_REQUEST, *terms).listen_id = listener;
  return 0;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* terms) {
  identifier* active = whole(id).peer;
  if (active == nullptr)
    return fail_with(EINVAL);
  move_to(id->qp, IBV_QPS_RTS, active->qp);
  move_to(active->qp, IBV_QPS_RTS, id->qp);
  tell(active, RDMA_CM_EVENT_ESTABLISHED, *terms);
  whole(id).awaits_ready_to_use = manager->loses_ready_to_use;
  if (!manager->loses_ready_to_use)
    tell(id, RDMA_CM_EVENT_ESTABLISHED);
  return 0;
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  if (event != IBV_EVENT_COMM_EST)
    return fail_with(EINVAL);
  if (!std::exchange(whole(id).awaits_ready_to_use, false))
    return fail_with(EISCONN);
  tell(id, RDMA_CM_EVENT_ESTABLISHED);
  return 0;
}

int rdma_reject(rdma_cm_id* id, const void*, std::uint8_t) {
  part(whole(id), RDMA_CM_EVENT_REJECTED);
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  move_to(id->qp, IBV_QPS_ERR);
  part(whole(id), RDMA_CM_EVENT_DISCONNECTED);
  return 0;
}

} // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

} // namespace rpcrdma::test::mlx5
