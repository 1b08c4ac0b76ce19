// SPDX-License-Identifier: BSD-3-Clause

// Pairs queue pairs into connections. A packet names only the queue pair that it goes to, so the
// pairs come from the connection manager's messages (the InfiniBand Architecture Specification,
// chapter 12 and annex A11). Where the capture lacks those, a call and its reply give a pair away.

#include "conform/capture/rc_flow.hpp"
#include "conform/capture/tracker.hpp"

#include <fmt/format.h>

#include <list>
#include <tuple>

namespace rpcrdma::conform::capture_mode {
namespace {

enum cm_attribute : std::uint8_t {
  connect_request = 0x10,
  connect_reject = 0x12,
  connect_reply = 0x13,
  disconnect_request = 0x15,
};

/// From, to, and the receiver's queue pair or the sender's communication ID.
using path_key = std::tuple<host_address, host_address, std::uint32_t>;

const char* fabric_name(carrier via) {
  if (via == carrier::infiniband)
    return "InfiniBand";
  return via == carrier::roce1 ? "RoCE v1" : "RoCE v2";
}

std::string queue_pair_name(const host_address& host, std::uint32_t number) {
  return fmt::format("{} QP {:#x}", host.to_string(), number);
}

/// With a handshake, side 0 is the client.
struct rc_connection {
  rc_connection(capture_state& shared, carrier via) : rpc(shared, fabric_name(via), false) {}

  connection rpc;
  std::array<std::unique_ptr<rc_flow>, 2> flows; ///< By their senders.
  std::array<path_key, 2> flow_keys;
  std::array<std::optional<path_key>, 2> cm_keys;
  std::list<rc_connection>::iterator place;

  [[nodiscard]] bool is_paired() const noexcept { return flows[0] && flows[1]; }
};

struct rc_side {
  rc_connection* owner;
  unsigned side;
};

class infiniband_tracker final : public tracker {
public:
  explicit infiniband_tracker(capture_state& shared) noexcept : shared_(&shared) {}

  void add(const packet& next, const frame_stamp& at) override {
    constexpr std::uint32_t datagram_send = 0x64;
    constexpr std::uint32_t management_queue_pair = 1;
    const std::optional<transport_packet> header = transport_packet::decode(next.content);
    if (!header)
      return;
    if (header->opcode == datagram_send && header->queue_pair == management_queue_pair)
      take_management(next, header->rest.after(8), at);
    else if (header->is_reliable_connection())
      take_data(next, *header, at);
  }

  void sweep(std::uint64_t horizon) override {
    for (auto next = connections_.begin(); next != connections_.end();) {
      rc_connection& each = *next++;
      for (const std::unique_ptr<rc_flow>& flow : each.flows)
        if (flow)
          flow->sweep();
      each.rpc.judge_before(horizon);
      if (is_over(each.rpc, *shared_, horizon))
        retire(each);
    }
    std::erase_if(lone_xids_, [horizon](const auto& each) { return each.second.frame < horizon; });
  }

  void finish() override {
    while (!connections_.empty())
      retire(connections_.front());
  }

private:
  /// A message on a flow whose opposite is not known.
  struct lone_message {
    std::uint32_t queue_pair;
    std::uint64_t frame;
    bool is_call;
    bool is_ambiguous = false; ///< Another flow between these hosts has had the same XID.
  };

  rc_connection& create(carrier via) {
    rc_connection& made = connections_.emplace_back(*shared_, via);
    made.place = std::prev(connections_.end());
    return made;
  }

  void retire(rc_connection& old) {
    for (const unsigned side : {0U, 1U}) {
      if (old.flows.at(side)) {
        old.flows.at(side)->flush();
        flows_.erase(old.flow_keys.at(side));
      }
      if (const auto found =
              old.cm_keys.at(side) ? by_cm_id_.find(*old.cm_keys.at(side)) : by_cm_id_.end();
          found != by_cm_id_.end() && found->second.owner == &old)
        by_cm_id_.erase(found);
    }
    old.rpc.finish();
    connections_.erase(old.place);
  }

  rc_flow& attach(rc_connection& to, unsigned side, const path_key& key) {
    to.flow_keys.at(side) = key;
    flows_[key] = {&to, side};
    return *(to.flows.at(side) = std::make_unique<rc_flow>(to.rpc, side));
  }

  // The connection manager.

  void take_management(const packet& next, extent mad, const frame_stamp& at) {
    constexpr std::size_t mad_header_size = 24;
    constexpr std::uint32_t connection_management = 7;
    const extent body = mad.after(mad_header_size);
    if (body.held.size() < 12 || mad.number(1, 1) != connection_management)
      return;
    const std::uint32_t attribute = mad.number(16, 2);
    if (attribute == connect_request && body.held.size() >= 52)
      return take_request(next, body, at);
    if (attribute == connect_reply && body.held.size() >= 24)
      return take_reply(next, body, at);
    if (attribute != connect_reject && attribute != disconnect_request)
      return;
    // Each of these has the sender's ID, and then the receiver's.
    auto found = by_cm_id_.find({next.destination, next.source, body.number(4, 4)});
    const bool knows_receiver = found != by_cm_id_.end();
    if (!knows_receiver)
      found = by_cm_id_.find({next.source, next.destination, body.number(0, 4)});
    const auto flow = flows_.find({next.source, next.destination, body.number(8, 3)});
    rc_side sender{};
    if (found != by_cm_id_.end())
      sender = {found->second.owner, knows_receiver ? 1 - found->second.side : found->second.side};
    else if (attribute == disconnect_request && flow != flows_.end())
      sender = flow->second;
    else
      return;
    sender.owner->rpc.touch(at);
    sender.owner->rpc.end(
        sender.side,
        attribute == disconnect_request
            ? "disconnected"
            : fmt::format("rejected the connection, with reason {}", body.number(10, 2)),
        at);
  }

  /// The connection that the client's communication ID names, with a new flow to the queue pair of
  /// this message's sender. Null if the message is a repeat.
  rc_connection* join(const packet& next, const path_key& client_id, unsigned sender,
                      std::uint32_t queue_pair, std::uint32_t first_psn) {
    const path_key key{next.destination, next.source, queue_pair};
    const unsigned side = 1 - sender;
    if (const auto known = by_cm_id_.find(client_id); known != by_cm_id_.end()) {
      rc_connection& old = *known->second.owner;
      if (old.flows.at(side) && old.flow_keys.at(side) == key && !old.rpc.has_ended())
        return nullptr;
      if (old.flows.at(side))
        retire(old);
    }
    if (const auto used = flows_.find(key); used != flows_.end())
      retire(*used->second.owner);
    rc_side& client = by_cm_id_[client_id];
    if (client.owner == nullptr || client.side != 0)
      client = {&create(next.via), 0};
    client.owner->cm_keys[0] = client_id;
    // Each side names the PSN at which the other is to start.
    attach(*client.owner, side, key).start_at(first_psn);
    return client.owner;
  }

  void take_request(const packet& next, extent body, const frame_stamp& at) {
    constexpr std::uint32_t ip_service = 1;
    constexpr std::size_t ip_header_size = 36;
    const std::uint32_t queue_pair = body.number(32, 3);
    rc_connection* made = join(next, {next.source, next.destination, body.number(0, 4)}, 0,
                               queue_pair, body.number(44, 3));
    if (made == nullptr)
      return;
    if (const std::uint32_t code = body.number(50, 1) >> 4U; code >= 1 && code <= 5)
      made->flows[1]->mtu = 128U << code;
    connection& rpc = made->rpc;
    rpc.touch(at);
    rpc.name(0, queue_pair_name(next.source, queue_pair));
    if (!rpc.has_name(1))
      rpc.name(1, next.destination.to_string());

    extent data = body.after(140);
    if (body.number(8, 4) == 0 && body.number(12, 1) == ip_service) {
      const std::uint32_t port = body.number(14, 2);
      rpc.note_port(1, port);
      if (data.held.size() >= ip_header_size) {
        const auto address_at = [&](std::size_t offset) {
          return data.number(1, 1) >> 4U == 4
                     ? host_address(host_address::type::ipv4, data.held.subspan(offset + 12, 4))
                     : host_address(host_address::type::ipv6, data.held.subspan(offset, 16));
        };
        rpc.name(0, address_at(4).to_string(data.number(2, 2)));
        rpc.name(1, address_at(20).to_string(port));
      }
      data = data.after(ip_header_size);
    }
    rpc.open(0, role::client, data, at);
  }

  void take_reply(const packet& next, extent body, const frame_stamp& at) {
    const std::uint32_t queue_pair = body.number(12, 3);
    rc_connection* made = join(next, {next.destination, next.source, body.number(4, 4)}, 1,
                               queue_pair, body.number(20, 3));
    if (made == nullptr)
      return;
    made->cm_keys[1] = {next.source, next.destination, body.number(0, 4)};
    by_cm_id_[*made->cm_keys[1]] = {made, 1};
    connection& rpc = made->rpc;
    rpc.touch(at);
    if (!rpc.has_name(0)) {
      rpc.name(0, next.destination.to_string());
      rpc.name(1, queue_pair_name(next.source, queue_pair));
    }
    rpc.open(1, role::server, body.after(36), at);
  }

  // Data.

  void take_data(const packet& next, const transport_packet& header, const frame_stamp& at) {
    const path_key key{next.source, next.destination, header.queue_pair};
    auto found = flows_.find(key);
    if (found != flows_.end() &&
        found->second.owner->flows.at(found->second.side)->is_foreign(header)) {
      retire(*found->second.owner);
      found = flows_.end();
    }
    if (found == flows_.end()) {
      if (!header.is_request())
        return;
      rc_connection& made = create(next.via);
      made.rpc.name(0, next.source.to_string());
      made.rpc.name(1, queue_pair_name(next.destination, header.queue_pair));
      attach(made, 0, key);
      found = flows_.find(key);
    }
    const auto [owner, side] = found->second;
    owner->flows.at(side)->add(header, next.content, at, owner->flows.at(1 - side).get());
    if (const std::optional<extent> send =
            owner->is_paired() ? std::nullopt : header.start_of_send())
      look_for_opposite(key, *send, at);
  }

  void look_for_opposite(const path_key& key, extent send, const frame_stamp& at) {
    event first{.kind = event::type::send, .at = at};
    first.send.append(send);
    const seen_message message(first);
    if (!message.is_unmistakable())
      return;
    const bool is_call = message.direction() ? message.direction() == wire::direction::call
                                             : !message.header.reads.empty();
    const auto& [from, to, queue_pair] = key;
    const std::uint32_t xid = message.header.xid;
    lone_message& own =
        lone_xids_.try_emplace({from, to, xid}, lone_message{queue_pair, at.frame, is_call})
            .first->second;
    own.is_ambiguous = own.is_ambiguous || own.queue_pair != queue_pair;
    const auto other = lone_xids_.find({to, from, xid});
    if (own.is_ambiguous || other == lone_xids_.end() || other->second.is_ambiguous ||
        other->second.is_call == is_call)
      return;
    if (const auto opposite = flows_.find({to, from, other->second.queue_pair});
        opposite != flows_.end())
      pair(flows_.at(key), opposite->second, is_call, at);
  }

  /// The connection that has a handshake, or else the caller's, takes over the other's flow.
  void pair(rc_side keeper, rc_side giver, bool keeper_calls, const frame_stamp& at) {
    if (giver.owner->rpc.has_handshake() || (!keeper_calls && !keeper.owner->rpc.has_handshake()))
      std::swap(keeper, giver);
    rc_connection& kept = *keeper.owner;
    rc_connection& given = *giver.owner;
    if (&kept == &given || kept.is_paired() || given.is_paired() || given.rpc.has_handshake())
      return;
    const unsigned side = 1 - keeper.side;
    const path_key key = given.flow_keys.at(giver.side);
    if (!kept.rpc.has_handshake())
      kept.rpc.name(keeper.side, queue_pair_name(std::get<1>(key), std::get<2>(key)));
    kept.rpc.adopt(side, given.rpc, giver.side, at);
    kept.flows.at(side) = std::move(given.flows.at(giver.side));
    kept.flows.at(side)->move_to(kept.rpc, side);
    kept.flow_keys.at(side) = key;
    flows_[key] = {&kept, side};
    retire(given);
  }

  capture_state* shared_;
  std::list<rc_connection> connections_;
  std::map<path_key, rc_side> flows_;
  std::map<path_key, rc_side> by_cm_id_;
  std::map<path_key, lone_message> lone_xids_; ///< The number in the key is an XID.
};

} // namespace

std::unique_ptr<tracker> make_infiniband_tracker(capture_state& shared) {
  return std::make_unique<infiniband_tracker>(shared);
}

} // namespace rpcrdma::conform::capture_mode
