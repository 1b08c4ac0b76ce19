// SPDX-License-Identifier: BSD-3-Clause
// The limit of `rdma://`: the Sends, Writes and Reads that a call needs, on memory that is
// registered once and stays open to the peer.
//
// A call's note is its slot, file offset, memory address and key. A reply's is the slot and a
// status.

#include "contenders/sockets.hpp"
#include "contenders/verbs_link.hpp"

#include <fmt/format.h>

#include <poll.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

namespace rpcrdma::bench {
namespace {

cm_id create_id(const cm_channel& channel) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel.get(), &id, nullptr, RDMA_PS_TCP) != 0)
    throw_errno("rdma_create_id");
  return cm_id(id);
}

/// The next event, acknowledged, so without its private data.
std::optional<rdma_cm_event> next_event(const cm_channel& channel,
                                        std::chrono::milliseconds limit) {
  pollfd ready{channel->fd, POLLIN, 0};
  if (::poll(&ready, 1, static_cast<int>(limit.count())) <= 0)
    return std::nullopt;
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel.get(), &event) != 0)
    throw_errno("rdma_get_cm_event");
  const rdma_cm_event copy = *event;
  rdma_ack_cm_event(event);
  return copy;
}

sockaddr* for_cm(const endpoint& address) {
  return const_cast<sockaddr*>(address.data()); // NOLINT(*-const-cast): librdmacm only reads it.
}

class verbs_client_link final : public verbs_link {
public:
  verbs_client_link(cm_id id, lane& work, std::span<slot> slots)
      : verbs_link(std::move(id), work.load.depth), lane_(&work), slots_(slots) {
    if (work.load.size != 0)
      key_ = register_memory(
                 {slots.front().payload.data(), slots.back().payload.data() + work.load.size},
                 work.load.op == operation::read ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
                                                 : IBV_ACCESS_REMOTE_READ)
                 .rkey;
  }

  void issue(const slot& next) {
    std::byte* to = wire::store32(send(next.index).data(), next.index);
    to = wire::store32(to, next.call.offset);
    to = wire::store64(to, reinterpret_cast<std::uintptr_t>(next.payload.data()));
    wire::store32(to, key_);
  }

private:
  void on_note(const verbs_note& note) override {
    const std::uint32_t index = wire::load32(note.data());
    if (index >= slots_.size())
      throw std::runtime_error("a reply matches no call");
    require_ok(static_cast<nfs_status>(wire::load32(&note[4])));
    lane_->complete(slots_[index]);
  }

  lane* lane_;
  std::span<slot> slots_;
  std::uint32_t key_ = 0;
};

class verbs_client final : public requester {
public:
  verbs_client(const setup& client, lane& work)
      : limit_(client.transport.connection.connect_timeout),
        channel_(made(rdma_create_event_channel(), "rdma_create_event_channel")) {
    const endpoint peer = client.address.resolve().front();
    const auto source = source_of(client);
    const int timeout = static_cast<int>(limit_.count());
    for (unsigned number = 0; number < work.load.connections; ++number) {
      cm_id id = create_id(channel_);
      if (auto tos = client.transport.connection.tos)
        rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*tos, sizeof *tos);
      await(rdma_resolve_addr(id.get(), source ? for_cm(*source) : nullptr, for_cm(peer), timeout),
            RDMA_CM_EVENT_ADDR_RESOLVED);
      await(rdma_resolve_route(id.get(), timeout), RDMA_CM_EVENT_ROUTE_RESOLVED);
      const auto& link = links_.emplace_back(
          std::make_unique<verbs_client_link>(std::move(id), work, work.slots_of(number)));
      rdma_conn_param parameters = link->parameters();
      await(rdma_connect(link->id(), &parameters), RDMA_CM_EVENT_ESTABLISHED);
    }
  }

  void issue(slot& next) override { links_[next.connection]->issue(next); }

  void progress(std::chrono::nanoseconds limit) override {
    bool received = false;
    for (const auto& link : links_)
      received |= link->poll();
    watchdog_.observe(received || limit != no_limit);
  }

private:
  void await(int result, rdma_cm_event_type expected) const {
    if (result != 0)
      throw_errno("raw verbs: connecting");
    const auto event = next_event(channel_, limit_);
    if (!event || event->event != expected)
      throw std::runtime_error(fmt::format("raw verbs: {} instead of {}",
                                           event ? rdma_event_str(event->event) : "a time-out",
                                           rdma_event_str(expected)));
  }

  std::chrono::milliseconds limit_;
  cm_channel channel_;
  std::vector<std::unique_ptr<verbs_client_link>> links_;
  watchdog watchdog_;
};

class verbs_server_link final : public verbs_link {
public:
  /// `sink` has room for each slot's write if they are checked. Otherwise they share it.
  verbs_server_link(cm_id id, const workload& load, const file_image& file,
                    std::span<std::byte> sink)
      : verbs_link(std::move(id), load.depth), file_(&file), sink_(sink),
        calls_(load.depth, {load.op, static_cast<std::uint32_t>(load.size), 0, load.check}) {
    // iWARP names a Read's sink on the wire.
    const bool is_iwarp = this->id()->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
    const unsigned rights =
        IBV_ACCESS_LOCAL_WRITE | (is_iwarp ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U);
    if (load.size != 0)
      key_ = load.op == operation::read ? register_memory(file.bytes(), 0).lkey
                                        : register_memory(sink, rights).lkey;
  }

private:
  void on_note(const verbs_note& note) override {
    const std::uint32_t index = wire::load32(note.data());
    order& call = calls_.at(index);
    call.offset = wire::load32(&note[4]);
    if (!file_->covers(call))
      return reply(index, nfs_status::invalid);
    const bool is_write = call.op == operation::write;
    if (call.size != 0) {
      const auto local = is_write ? sink_of(index) : file_->range(call);
      transfer(is_write ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, index,
               {reinterpret_cast<std::uintptr_t>(local.data()), call.size, key_},
               wire::load64(&note[8]), wire::load32(&note[16]));
    }
    if (call.size == 0 || !is_write)
      reply(index, nfs_status::ok);
  }

  void on_read(unsigned index) override {
    reply(index, file_->judge(calls_[index], sink_of(index)));
  }

  void reply(unsigned index, nfs_status status) {
    wire::store32(wire::store32(send(index).data(), index), static_cast<std::uint32_t>(status));
  }

  [[nodiscard]] std::span<std::byte> sink_of(std::size_t index) const {
    const order& call = calls_[index];
    return sink_.subspan(call.check ? index * call.size : 0, call.size);
  }

  const file_image* file_;
  std::span<std::byte> sink_;
  std::vector<order> calls_;
  std::uint32_t key_ = 0;
};

/// Serves one round: it accepts the workload's connections, and only then starts to poll them.
class verbs_service final : public service {
public:
  explicit verbs_service(const setup& server)
      : setup_(server), file_(server.load.size),
        channel_(made(rdma_create_event_channel(), "rdma_create_event_channel")),
        listener_(create_id(channel_)) {
    if (rdma_bind_addr(listener_.get(), for_cm(server.address.resolve().front())) != 0 ||
        rdma_listen(listener_.get(), max_threads) != 0)
      throw_errno("raw verbs: listening");
    port_ = ntohs(rdma_get_src_port(listener_.get()));
    accepting_ = start_worker({}, 0, [this](const std::stop_token& stop) { accept_all(stop); });
  }

  [[nodiscard]] std::uint16_t port() const override { return port_; }

private:
  void accept_all(const std::stop_token& stop) {
    for (unsigned established = 0; established < setup_.load.connections;) {
      if (stop.stop_requested())
        return;
      const auto event = next_event(channel_, std::chrono::milliseconds(50));
      if (event && event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        accept(cm_id(event->id), event->param.conn);
      else if (event && event->event == RDMA_CM_EVENT_ESTABLISHED)
        ++established;
    }
    for (unsigned number = 0; number < setup_.threads.threads; ++number)
      threads_.push_back(start_worker(setup_.threads.cpus, number,
                                      [this, number](const auto& end) { serve(number, end); }));
  }

  void accept(cm_id id, const rdma_conn_param& asked) {
    const workload& load = setup_.load;
    const endpoint peer(*rdma_get_peer_addr(id.get()));
    if (links_.size() == load.connections || !setup_.admission.admits(peer, links_.size()))
      return;
    const std::size_t writes = load.check ? load.depth : 1;
    const auto& sink = sinks_.emplace_back(load.op == operation::write ? writes * load.size : 0);
    const auto& link = links_.emplace_back(
        std::make_unique<verbs_server_link>(std::move(id), load, file_, sink.bytes()));
    rdma_conn_param parameters = link->parameters();
    parameters.initiator_depth = std::min(parameters.initiator_depth, asked.initiator_depth);
    parameters.responder_resources =
        std::min(parameters.responder_resources, asked.responder_resources);
    if (rdma_accept(link->id(), &parameters) != 0)
      throw_errno("rdma_accept");
  }

  void serve(unsigned number, const std::stop_token& stop) const {
    try {
      while (!stop.stop_requested())
        for (std::size_t index = number; index < links_.size(); index += setup_.threads.threads)
          links_[index]->poll();
    } catch (const verbs_flushed&) { // NOLINT(bugprone-empty-catch): the round is over.
    }
  }

  setup setup_;
  file_image file_;
  cm_channel channel_;
  cm_id listener_;
  std::uint16_t port_ = 0;
  std::vector<page_block> sinks_;
  std::vector<std::unique_ptr<verbs_server_link>> links_;
  std::vector<std::jthread> threads_;
  std::jthread accepting_;
};

} // namespace

std::unique_ptr<requester> bare_verbs_requester(const setup& client, lane& work) {
  return std::make_unique<verbs_client>(client, work);
}

std::unique_ptr<service> bare_verbs_service(const setup& server) {
  return std::make_unique<verbs_service>(server);
}

} // namespace rpcrdma::bench
