// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/receiver.hpp"

#include <algorithm>
#include <cstring>

namespace rpcrdma::fabric::iwarp {

receiver::destination receiver::prepare(staging_area staging) noexcept {
  // Each byte keeps its alignment in the stream, so that a Send's XDR words are aligned.
  const std::size_t skew = (position_ + unplaced_.size() - carried_) % 4;
  std::memcpy(&staging[skew], carry_.data(), carry_.size());
  const auto room = staging.subspan(skew + carried_);
  const bool more_bulk = in_frame_ && !header_.last && header_.payload >= bulk_payload;
  const std::size_t ahead =
      more_bulk ? trailer_size(header_.payload) + header_size(header_.op) - carried_ : lookahead_;
  return {unplaced_, room.first(std::min(ahead, room.size()))};
}

void receiver::commit(const destination& filled, std::size_t count) {
  position_ += count;
  if (count == filled.size() && filled.staged.size() == lookahead_)
    lookahead_ = std::min(4 * lookahead_, staging_size);
  const std::size_t direct = std::min(count, filled.direct.size());
  placed(direct);
  parse({filled.staged.data() - carried_, carried_ + count - direct});
}

void receiver::parse(bytes_view bytes) {
  while (!stopped_) {
    if (!in_frame_ && !crc_ && !send_rtr_due_ && assembled_ == 0)
      bytes = take_plain_sends(bytes);
    if (stopped_)
      break;
    if (!in_frame_ && !(holds_header(bytes) && begin_frame(bytes)))
      break;
    if (const std::size_t count = std::min(unplaced_.size(), bytes.size()); count != 0) {
      std::memcpy(unplaced_.data(), bytes.data(), count);
      placed(count);
      bytes = bytes.subspan(count);
    }
    const std::size_t trailer = trailer_size(header_.payload);
    if (bytes.size() < trailer)
      break;
    end_frame(bytes.first(trailer));
    bytes = bytes.subspan(trailer);
  }
  carried_ = stopped_ ? 0 : bytes.size();
  std::copy_n(bytes.data(), carried_, carry_.data());
}

/// Delivers the Sends at the front of `bytes` that are whole, in one segment, and as expected.
/// The general path would do the same with each, in several times the instructions.
[[gnu::flatten]] receiver::bytes_view receiver::take_plain_sends(bytes_view bytes) {
  while (!stopped_) {
    const std::size_t payload = plain_send_payload(bytes, send_msn_);
    const std::size_t size = untagged_header_size + payload + trailer_size(payload);
    if (payload == 0 || payload > receive_size_ || size > bytes.size())
      break;
    heard_ = true;
    ++send_msn_;
    events_->on_send(bytes.subspan(untagged_header_size, payload), no_key);
    bytes = bytes.subspan(size);
  }
  return bytes;
}

/// Takes the header off `bytes`, and the payload too if it can be used where it is.
bool receiver::begin_frame(bytes_view& bytes) {
  if (const auto cause = decode_header(bytes, header_)) {
    stopped_ = true;
    events_->on_fault(*cause, {});
    return false;
  }
  const bool tagged = is_tagged(header_.op);
  if (tagged)
    std::memcpy(raw_header_.data(), bytes.data(), tagged_header_size);
  else
    std::memcpy(raw_header_.data(), bytes.data(), untagged_header_size);
  if (const auto cause = admit()) {
    refuse(*cause);
    return false;
  }

  std::size_t taken = header_size(header_.op);
  if (tagged) {
    if (header_.payload >= bulk_payload)
      lookahead_ = min_lookahead;
  } else if (header_.last && header_.offset == 0 &&
             bytes.size() >= taken + header_.payload + trailer_size(header_.payload)) {
    message_ = bytes.subspan(taken, header_.payload);
    taken += header_.payload;
  } else {
    const auto space = assembly_space();
    message_ = space;
    unplaced_ = space.last(header_.payload);
  }
  if (crc_) {
    checksum_ = {};
    checksum_.add(bytes.first(taken));
  }
  bytes = bytes.subspan(taken);
  in_frame_ = true;
  return true;
}

void receiver::placed(std::size_t count) noexcept {
  if (crc_)
    checksum_.add(unplaced_.first(count));
  unplaced_ = unplaced_.subspan(count);
}

void receiver::end_frame(bytes_view trailer) {
  in_frame_ = false;
  if (crc_ && !checksum_.verify(trailer)) {
    stopped_ = true;
    events_->on_fault(fault::bad_crc, {});
    return;
  }
  heard_ = true;
  if (is_send(header_.op)) {
    end_send();
  } else if (header_.op == opcode::read_response) {
    end_read_response();
  } else if (header_.op == opcode::read_request) {
    end_read_request();
  } else if (header_.op == opcode::terminate) {
    stopped_ = true;
    events_->on_terminate(decode_terminate(message_.data()));
  }
}

void receiver::refuse(fault cause, bytes_view request) {
  stopped_ = true;
  std::array<std::byte, untagged_header_size + read_request::size> offender{};
  std::byte* end = std::copy_n(raw_header_.data(), header_size(header_.op), offender.data());
  end = std::ranges::copy(request, end).out;
  events_->on_fault(cause, {offender.data(), end});
}

/// Checks a header against the state of the stream, and finds a tagged payload's destination.
std::optional<fault> receiver::admit() noexcept {
  if (is_send(header_.op))
    return admit_send();
  if (header_.op == opcode::write)
    return admit_write();
  return header_.op == opcode::read_response ? admit_read_response() : admit_control();
}

std::optional<fault> receiver::admit_write() noexcept {
  if (header_.payload == 0)
    return std::nullopt; // RFC 5041, section 5.2: its STag is not checked.
  const wire::segment target{header_.stag, static_cast<std::uint32_t>(header_.payload),
                             header_.offset};
  const auto cause = keys_->resolve(target, use::remote_write, unplaced_);
  if (cause == fault::invalid_stag)
    return fault::tagged_invalid_stag;
  return cause == fault::out_of_bounds ? fault::tagged_out_of_bounds : cause;
}

std::optional<fault> receiver::admit_read_response() noexcept {
  read_queue::entry* read = reads_->oldest();
  if (read == nullptr)
    return fault::unexpected_opcode;
  if (header_.payload != 0 && header_.stag != read->request.sink_stag)
    return fault::tagged_invalid_stag;
  if (header_.payload > read->unfilled.size() ||
      (header_.payload != 0 && header_.offset != read->request.sink_offset))
    return fault::tagged_out_of_bounds;
  if (header_.last && header_.payload != read->unfilled.size())
    return fault::malformed;
  unplaced_ = read->unfilled.first(header_.payload);
  read->unfilled = read->unfilled.subspan(header_.payload);
  read->request.sink_offset += header_.payload;
  return std::nullopt;
}

std::optional<fault> receiver::admit_send() noexcept {
  if (header_.msn != send_msn_)
    return fault::invalid_msn;
  if (header_.offset != assembled_)
    return fault::invalid_offset;
  if (header_.payload > receive_size_ - assembled_)
    return fault::too_long;
  return std::nullopt;
}

/// A Read Request or a Terminate. Either is shorter than any MULPDU, so it is one segment.
std::optional<fault> receiver::admit_control() noexcept {
  const bool is_request = header_.op == opcode::read_request;
  if (is_request && header_.msn != read_msn_)
    return fault::invalid_msn;
  if (header_.offset != 0)
    return fault::invalid_offset;
  const bool fits = is_request ? header_.payload == read_request::size
                               : header_.payload >= terminate_control_size &&
                                     header_.payload <= max_terminate_payload;
  if (!fits || !header_.last)
    return fault::malformed;
  return std::nullopt;
}

/// Room for an untagged message, up to the end of the admitted segment.
std::span<std::byte> receiver::assembly_space() {
  if (!is_send(header_.op))
    return std::span(control_).first(header_.payload);
  if (assembly_.empty())
    assembly_.resize(receive_size_);
  return std::span(assembly_).first(assembled_ + header_.payload);
}

void receiver::end_send() {
  if (!header_.last) {
    assembled_ = message_.size();
    return;
  }
  assembled_ = 0;
  ++send_msn_;
  if (std::exchange(send_rtr_due_, false) && message_.empty())
    return;
  if (!invalidates(header_.op))
    events_->on_send(message_, no_key);
  else if (events_->on_invalidate(header_.stag))
    events_->on_send(message_, header_.stag);
  else
    refuse(fault::cannot_invalidate);
}

void receiver::end_read_request() {
  ++read_msn_;
  const auto request = read_request::load(message_.data());
  std::span<std::byte> source;
  std::optional<fault> cause;
  if (out_->waiting_answers() >= max_read_depth)
    cause = fault::too_many_reads;
  else if (request.source.length != 0) // RFC 5040, section 5.2.1: otherwise it is not checked.
    cause = keys_->resolve(request.source, use::remote_read, source);
  if (cause)
    refuse(*cause, message_);
  else
    out_->answer_read(request, source);
}

void receiver::end_read_response() {
  if (!header_.last)
    return;
  if (completion* done = reads_->finish_oldest())
    done->on_complete();
}

} // namespace rpcrdma::fabric::iwarp
