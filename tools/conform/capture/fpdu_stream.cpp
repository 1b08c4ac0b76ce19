// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/fpdu_stream.hpp"

namespace rpcrdma::conform::capture_mode {
namespace {

namespace iwarp = fabric::iwarp;

std::optional<iwarp::segment_header> fpdu_at(extent data) {
  iwarp::segment_header header;
  if (!iwarp::holds_header(data.held) || iwarp::decode_header(data.held, header))
    return std::nullopt;
  return header;
}

std::size_t fpdu_size(const iwarp::segment_header& header) {
  return iwarp::header_size(header.op) + header.payload + iwarp::trailer_size(header.payload);
}

/// Whether the data is a row of FPDUs, of which the last ends where it does.
bool is_row_of_fpdus(extent data) {
  while (data.size != 0) {
    const std::optional<iwarp::segment_header> header = fpdu_at(data);
    if (!header || fpdu_size(*header) > data.size)
      return false;
    data = data.after(fpdu_size(*header));
  }
  return true;
}

bool starts_with_rpc_send(extent data) {
  const std::optional<iwarp::segment_header> header = fpdu_at(data);
  if (!header || !iwarp::is_send(header->op) || header->offset != 0)
    return false;
  event candidate{.kind = event::type::send, .at = {}};
  candidate.send.append(data.after(iwarp::untagged_header_size).first(header->payload));
  return seen_message(candidate).is_unmistakable();
}

} // namespace

std::optional<iwarp::mpa_kind> mpa_kind_of(extent segment) noexcept {
  constexpr std::size_t key_size = 16;
  for (const iwarp::mpa_kind kind : {iwarp::mpa_kind::request, iwarp::mpa_kind::reply})
    if (segment.held.size() >= key_size && iwarp::mpa_frame_size(kind, segment.held))
      return kind;
  return std::nullopt;
}

bool starts_with_fpdu(extent segment) {
  return fpdu_at(segment) && (starts_with_rpc_send(segment) || is_row_of_fpdus(segment));
}

void fpdu_stream::deliver(extent content, std::size_t repeated, const frame_stamp& at) {
  if (content.size == 0) { // A FIN.
    if (state_ == state::header || state_ == state::body)
      owner_->add(side_, {.kind = event::type::end, .at = at});
    return;
  }
  if (state_ == state::starting) {
    if (const std::optional<iwarp::mpa_kind> kind = mpa_kind_of(content)) {
      handshake_ = *kind;
      state_ = state::handshake;
    } else {
      lose_place(at);
    }
  }
  consume(content.after(repeated), at);
}

void fpdu_stream::lose(std::size_t count, const frame_stamp& at) {
  if (state_ == state::starting)
    lose_place(at);
  consume({{}, count}, at);
}

[[gnu::flatten]] void fpdu_stream::consume(extent data, const frame_stamp& at) {
  if (state_ == state::lost) {
    data = find_place(data);
    // All that came since the place was lost is missing too.
    owner_->add(side_, {.kind = event::type::gap, .at = at});
  }
  while (data.size != 0) {
    if (state_ == state::handshake)
      data = read_handshake(data, at);
    else if (state_ == state::header)
      data = read_header(data, at);
    else if (state_ == state::body)
      data = read_body(data, at);
    else
      return;
  }
}

void fpdu_stream::lose_place(const frame_stamp& at) {
  state_ = state::lost;
  pending_.clear();
  send_.reset();
  owner_->add(side_, {.kind = event::type::gap, .at = at});
}

// The data of a Write can hold anything, even a capture of iWARP. So a Send in the middle of a
// segment counts only if the FPDUs from there on end just where the segment does.
[[gnu::noinline]] extent fpdu_stream::find_place(extent data) {
  constexpr std::byte last_untagged_segment{0x41};
  if (starts_with_fpdu(data)) {
    state_ = state::header;
    return data;
  }
  for (std::size_t at = 1; data.is_whole() && at + 2 < data.size; ++at) {
    if (data.held[at + 2] != last_untagged_segment)
      continue;
    if (const extent rest = data.after(at); starts_with_rpc_send(rest) && is_row_of_fpdus(rest)) {
      state_ = state::header;
      return rest;
    }
  }
  return {};
}

[[gnu::noinline]] extent fpdu_stream::read_handshake(extent data, const frame_stamp& at) {
  const std::optional<std::size_t> size = iwarp::mpa_frame_size(handshake_, pending_);
  const extent part = data.first(size.value_or(0) - pending_.size());
  if (!size || !part.is_whole()) {
    lose_place(at);
    return {};
  }
  pending_.insert(pending_.end(), part.held.begin(), part.held.end());
  if (iwarp::mpa_frame_size(handshake_, pending_) != pending_.size())
    return data.after(part.size);

  const std::optional<iwarp::mpa_frame> frame = iwarp::decode_mpa(handshake_, pending_);
  if (!frame) {
    lose_place(at);
    return {};
  }
  wants_markers_ = frame->markers;
  if (frame->rejected)
    owner_->end(side_, "rejected the connection", at);
  else
    owner_->open(side_, handshake_ == iwarp::mpa_kind::request ? role::client : role::server,
                 {frame->private_data, frame->private_data.size()}, at);
  pending_.clear();
  state_ = state::header;
  return data.after(part.size);
}

extent fpdu_stream::read_header(extent data, const frame_stamp& at) {
  if (pending_.empty() && iwarp::holds_header(data.held) &&
      !iwarp::decode_header(data.held, fpdu_)) {
    begin_fpdu(at);
    return data.after(iwarp::header_size(fpdu_.op));
  }
  // No header is shorter than a tagged one, which is long enough to tell the kind.
  const std::size_t wanted = pending_.size() < iwarp::tagged_header_size
                                 ? iwarp::tagged_header_size
                                 : iwarp::untagged_header_size;
  const extent part = data.first(wanted - pending_.size());
  pending_.insert(pending_.end(), part.held.begin(), part.held.end());
  const bool is_complete = pending_.size() == wanted && iwarp::holds_header(pending_);
  if (!part.is_whole() || (is_complete && iwarp::decode_header(pending_, fpdu_))) {
    lose_place(at);
    return {};
  }
  if (is_complete)
    begin_fpdu(at);
  return data.after(part.size);
}

void fpdu_stream::begin_fpdu(const frame_stamp& at) {
  pending_.clear();
  state_ = state::body;
  payload_left_ = fpdu_.payload;
  trailer_left_ = iwarp::trailer_size(fpdu_.payload);
  control_.head.clear();
  control_.size = 0;
  if (!iwarp::is_send(fpdu_.op))
    return;
  if (fpdu_.offset == 0)
    send_ = owner_->new_send();
  if (!send_ || send_->size != fpdu_.offset) {
    send_.reset();
    owner_->add(side_, {.kind = event::type::gap, .at = at});
  } else if (iwarp::invalidates(fpdu_.op)) {
    send_->invalidated = fpdu_.stag;
  }
}

extent fpdu_stream::read_body(extent data, const frame_stamp& at) {
  const extent payload = data.first(payload_left_);
  if (iwarp::is_send(fpdu_.op) && send_)
    send_->append(payload);
  else if (fpdu_.op == iwarp::opcode::read_request || fpdu_.op == iwarp::opcode::terminate)
    control_.append(payload);
  payload_left_ -= payload.size;
  const extent trailer = data.after(payload.size).first(trailer_left_);
  trailer_left_ -= trailer.size;
  if (trailer_left_ == 0) {
    state_ = state::header;
    end_fpdu(at);
  }
  return data.after(payload.size + trailer.size);
}

void fpdu_stream::end_fpdu(const frame_stamp& at) {
  const bytes& control = control_.head;
  if (fpdu_.op == iwarp::opcode::write) {
    owner_->add(side_, {event::type::write,
                        at,
                        {fpdu_.stag, static_cast<std::uint32_t>(fpdu_.payload), fpdu_.offset}});
  } else if (fpdu_.op == iwarp::opcode::read_request) {
    if (control.size() >= iwarp::read_request::size)
      owner_->add(side_, {event::type::read, at, iwarp::read_request::load(control.data()).source});
  } else if (fpdu_.op == iwarp::opcode::terminate) {
    owner_->end(side_,
                control.size() < iwarp::terminate_control_size
                    ? "sent a Terminate"
                    : "complained of " + iwarp::describe(iwarp::decode_terminate(control.data())),
                at);
    owner_->add(side_, {.kind = event::type::end, .at = at});
  } else if (iwarp::is_send(fpdu_.op) && fpdu_.last && send_) {
    owner_->add(side_, {event::type::send, at, {}, std::move(*send_)});
    send_.reset();
  }
}

} // namespace rpcrdma::conform::capture_mode
