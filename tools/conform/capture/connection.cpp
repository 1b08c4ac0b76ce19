// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/connection.hpp"

#include <fmt/format.h>

namespace rpcrdma::conform::capture_mode {
namespace {

constexpr std::uint32_t nfs_rdma_port = 20049;
/// RFC 5531, section 8.3: from here on, program numbers are transient, as those of callbacks are.
constexpr std::uint32_t first_transient_program = 0x40000000;
/// How far to look among a client's waiting events for a call that the capture has put too late.
constexpr std::size_t look_ahead = 32;
/// Open calls, over all connections, and the bounds of one connection's share.
constexpr std::size_t most_open_calls = 65536;
constexpr std::size_t smallest_share = 8;
constexpr std::size_t largest_share = 4096;
constexpr std::size_t largest_spare_buffer = 256;
constexpr std::size_t most_spare_buffers = 8192;

announcement read_announcement(extent data, const frame_stamp& at) {
  announcement said{.captured = data.is_whole(), .frame = at.frame};
  for (byte_view rest = data.held; rest.size() >= 8 && !said.values; rest = rest.subspan(1)) {
    said.values = wire::find_private_data(rest.first(8));
    if (said.values)
      said = {true, said.values, std::to_integer<std::uint32_t>(rest[5]), at.frame};
  }
  return said;
}

/// Whether `call` is the one that a reply or a transfer belongs to.
bool is_cause_of(const event& call, const event& effect) {
  if (call.kind != event::type::send || call.send.head.size() < 4)
    return false;
  if (effect.kind == event::type::send)
    return wire::load32(call.send.head.data()) == wire::load32(effect.send.head.data());
  const seen_message message(call);
  for (std::size_t at = 16; at + 4 <= message.header.size; at += 4)
    if (wire::remote_key{wire::load32(&call.send.head[at])} == effect.target.handle)
      return true;
  return false;
}

} // namespace

connection::connection(capture_state& shared, std::string fabric, bool shows_losses)
    : shared_(&shared), shows_losses_(shows_losses) {
  figures_.fabric = std::move(fabric);
  ++shared_->live_connections;
}

void connection::note_port(unsigned side, std::uint32_t port) {
  if (port != nfs_rdma_port || knows_client_)
    return;
  is_rpc_ = knows_client_ = true;
  client_ = 1 - side;
}

void connection::open(unsigned side, role which, extent private_data, const frame_stamp& at) {
  const announcement said = read_announcement(private_data, at);
  (which == role::client ? figures_.client_said : figures_.server_said) = said;
  client_ = which == role::client ? side : 1 - side;
  knows_client_ = has_handshake_ = true;
  is_rpc_ = is_rpc_ || said.values;
  rule_checker_.open(which);
}

void connection::touch(const frame_stamp& at) noexcept {
  if (figures_.first_frame == 0) {
    figures_.first_frame = at.frame;
    first_time_ = at.time;
  }
  figures_.last_frame = at.frame;
  figures_.length = std::max<std::chrono::duration<double>>(figures_.length, at.time - first_time_);
}

[[gnu::noinline]] void connection::end(unsigned side, const std::string& how,
                                       const frame_stamp& at) {
  if (ended_by_)
    return;
  ended_by_ = side;
  figures_.ending = fmt::format("{}, in frame {}", how, at.frame);
}

captured_send connection::new_send() {
  captured_send made;
  if (!shared_->spare_buffers.empty()) {
    made.head = std::move(shared_->spare_buffers.back());
    made.head.clear();
    shared_->spare_buffers.pop_back();
  }
  return made;
}

void connection::add(unsigned side, event next) {
  ++shared_->events;
  if (next.kind == event::type::send) {
    if (next.send.size == 0) // Only iWARP's ready-to-receive message is empty.
      return;
    has_sends_ = true;
    if (!is_rpc_ || !knows_client_)
      recognise(side, seen_message(next));
  }
  sides_.at(side).queue.push_back(std::move(next));
}

[[gnu::noinline]] void connection::recognise(unsigned side, const seen_message& message) {
  if (!message.is_unmistakable())
    return;
  is_rpc_ = true;
  if (knows_client_)
    return;
  const byte_view rpc = message.payload();
  const bool is_call = message.direction() == wire::direction::call;
  const bool names_program = is_call && rpc.size() >= 16;
  const bool is_callback = names_program && wire::load32(&rpc[12]) >= first_transient_program;
  const bool is_forward_call = is_call ? !is_callback : !message.header.reads.empty();
  // Anything else is only a hint, since either side may send replies.
  client_ = is_forward_call ? side : 1 - side;
  knows_client_ = is_forward_call && (names_program || message.has_chunks());
}

void connection::adopt(unsigned side, connection& other, unsigned its_side, const frame_stamp& at) {
  std::deque<event>& theirs = other.sides_.at(its_side).queue;
  if (other.figures_.first_frame < figures_.first_frame) {
    figures_.first_frame = other.figures_.first_frame;
    first_time_ = other.first_time_;
  }
  // All that the other has already judged is missing here.
  add(side, {.kind = event::type::gap, .at = theirs.empty() ? at : theirs.front().at});
  for (event& each : theirs)
    add(side, std::move(each));
  theirs.clear();
  other.is_rpc_ = other.figures_.messages != 0;
  other.has_sends_ = false;
}

unsigned connection::next_side() const {
  const unsigned server = 1 - client_;
  const std::deque<event>& calls = sides_.at(client_).queue;
  const std::deque<event>& answers = sides_.at(server).queue;
  if (calls.empty() || answers.empty())
    return calls.empty() ? server : client_;
  const frame_stamp& call_at = calls.front().at;
  const event& answer = answers.front();
  if (std::pair(call_at.earliest, call_at.frame) < std::pair(answer.at.earliest, answer.at.frame))
    return client_;
  // No answer can precede its call, whatever the capture's times say.
  const auto end = calls.begin() + static_cast<std::ptrdiff_t>(std::min(calls.size(), look_ahead));
  return rule_checker_.lacks_call(answer) &&
                 std::any_of(calls.begin(), end,
                             [&](const event& each) { return is_cause_of(each, answer); })
             ? client_
             : server;
}

void connection::judge(unsigned side, const event& next) {
  const role from = side == client_ ? role::client : role::server;
  if (!is_rpc_) // It may yet turn out to be, and then the checker has missed this.
    return rule_checker_.take(from, {.kind = event::type::gap, .at = next.at});
  if (next.kind == event::type::send) {
    ++figures_.messages;
    if (shared_->observer)
      shared_->observer(sides_.at(side).name, seen_message(next));
  }
  rule_checker_.take(from, next);
}

// A small message passes through some forty short functions, whose calls would be much of its cost.
[[gnu::flatten]] void connection::judge_before(std::uint64_t frame) {
  const auto is_due = [frame](const direction& each) {
    return !each.queue.empty() && each.queue.front().at.frame < frame;
  };
  if (!is_due(sides_[0]) && !is_due(sides_[1]))
    return rule_checker_.rest();
  const std::size_t share =
      std::clamp(most_open_calls / shared_->live_connections, smallest_share, largest_share);
  while (is_due(sides_[0]) || is_due(sides_[1])) {
    // What the checker has been told cannot be taken back.
    knows_client_ = knows_client_ || is_rpc_;
    const unsigned side = next_side();
    std::deque<event>& queue = sides_.at(side).queue;
    judge(side, queue.front());
    rule_checker_.limit_calls(share);
    bytes& buffer = queue.front().send.head;
    if (!buffer.empty() && buffer.capacity() <= largest_spare_buffer &&
        shared_->spare_buffers.size() < most_spare_buffers)
      shared_->spare_buffers.push_back(std::move(buffer));
    queue.pop_front();
  }
}

void connection::check_reserved_bits(rule which, const announcement& said) {
  if (!said.captured)
    shared_->found.doubt(which);
  else if (said.values)
    shared_->found.check(which, said.flags <= 1, {said.frame}, [&] {
      return breach{"flags of 0x00 or 0x01 in the private data",
                    fmt::format("{:#04x}", said.flags)};
    });
}

void connection::finish() {
  judge_before(UINT64_MAX);
  if (!is_rpc_ || (!has_handshake_ && figures_.messages == 0)) {
    shared_->foreign_connections += has_sends_ ? 1 : 0;
    return;
  }
  rule_checker_.finish(shows_losses_);
  check_reserved_bits(rule::call_reserved_bits, figures_.client_said);
  check_reserved_bits(rule::reply_reserved_bits, figures_.server_said);
  figures_.client = sides_.at(client_).name;
  figures_.server = sides_.at(1 - client_).name;
  if (ended_by_)
    figures_.ending.insert(0, *ended_by_ == client_ ? "the client " : "the server ");
  else
    figures_.ending = "the capture does not show one";

  summary& totals = shared_->totals;
  totals.messages += figures_.messages;
  if (totals.connections.size() < summary::most_listed)
    totals.connections.push_back(std::move(figures_));
  else
    ++totals.unlisted_connections;
}

} // namespace rpcrdma::conform::capture_mode
