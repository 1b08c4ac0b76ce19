// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/transmitter.hpp"

#include <algorithm>
#include <cstring>

namespace rpcrdma::fabric::iwarp {
namespace {

constexpr std::size_t send_size(std::size_t payload) noexcept {
  return untagged_header_size + payload + trailer_size(payload);
}

/// Lists ranges as iovecs, joining neighbours and leaving out the first `skip` bytes.
class iovec_builder {
public:
  iovec_builder(std::span<iovec> room, std::size_t skip) noexcept : room_(room), skip_(skip) {}

  void add(const std::byte* data, std::size_t size) noexcept {
    if (size <= skip_) {
      skip_ -= size;
      return;
    }
    data += skip_;
    size -= std::exchange(skip_, 0);
    if (data == end_)
      room_[used_ - 1].iov_len += size;
    else
      room_[used_++] = {const_cast<std::byte*>(data), size};
    end_ = data + size;
    bytes_ += size;
  }

  [[nodiscard]] bool takes_an_fpdu(std::size_t limit) const noexcept {
    return bytes_ < limit && used_ + 3 <= room_.size();
  }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] std::span<iovec> result() const noexcept { return room_.first(used_); }

private:
  std::span<iovec> room_;
  std::size_t skip_;
  std::size_t used_ = 0;
  std::size_t bytes_ = 0;
  const std::byte* end_ = nullptr;
};

} // namespace

bool transmitter::can_join_run(std::size_t size) const noexcept {
  return run_.sends < run_.max_sends && size <= max_send_payload_ &&
         end_ + send_size(size) <= run_.limit;
}

std::byte* transmitter::join_run(std::size_t size) noexcept {
  ++run_.sends;
  return write_header({.msn = ++send_msn_, .payload = size}, send_size(size));
}

void transmitter::open_run(std::size_t max_sends) {
  catch_up();
  if (!crc_)
    run_ = {.start = end_,
            .limit = std::min(buffer_.size(), end_ + max_run_bytes),
            .max_sends = max_sends};
}

std::byte* transmitter::send(std::size_t size, std::optional<remote_key> invalidate,
                             completion* done) {
  catch_up();
  const segment_header header{.op = invalidate ? opcode::send_invalidate : opcode::send,
                              .stag = invalidate.value_or(remote_key{}),
                              .msn = ++send_msn_,
                              .payload = size};
  ++waiting_sends_;
  if (size <= max_send_payload_)
    return append(header, nullptr, ending::send, done);
  long_send_bytes_.resize(std::max(size, long_send_bytes_.size()));
  long_send_ = {header, done};
  return long_send_bytes_.data();
}

void transmitter::write(std::span<const std::byte> source, remote_key key, std::uint64_t offset,
                        completion* done) {
  catch_up();
  append_message({.op = opcode::write, .stag = key, .offset = offset}, source, ending::nothing,
                 done);
}

void transmitter::request_read(const read_request& request) {
  catch_up();
  request.store(
      append({.op = opcode::read_request, .msn = ++read_msn_, .payload = read_request::size},
             nullptr, ending::nothing, nullptr));
}

void transmitter::answer_read(const read_request& request, std::span<const std::byte> source) {
  catch_up();
  answers_.push_back(source.empty() ? remote_key{} : request.source.handle);
  append_message(
      {.op = opcode::read_response, .stag = request.sink_stag, .offset = request.sink_offset},
      source, ending::answer, nullptr);
}

bool transmitter::is_reading(remote_key key) noexcept {
  for (std::size_t i = 0; i < answers_.size(); ++i)
    if (answers_[i] == key)
      return true;
  return false;
}

std::span<iovec> transmitter::gather(std::span<iovec> room, std::size_t limit) {
  catch_up();
  iovec_builder list(room, front_sent_);
  std::byte* head = buffer_.data() + begin_;
  for (std::size_t i = 0; i < queue_.size() && list.takes_an_fpdu(limit); ++i) {
    const fpdu& frame = queue_[i];
    if (crc_ && i != 0 && splits_trailer(frame, list.bytes()))
      break;
    std::byte* trailer = head + frame.head_size;
    if (crc_ && i == sealed_) {
      checksum crc;
      crc.add({head, frame.head_size});
      crc.add({frame.payload, frame.payload_size});
      crc.seal({trailer, frame.trailer_size});
      ++sealed_;
    }
    if (frame.payload_size == 0) {
      list.add(head, std::size_t{frame.head_size} + frame.trailer_size);
    } else {
      list.add(head, frame.head_size);
      list.add(frame.payload, frame.payload_size);
      list.add(trailer, frame.trailer_size);
    }
    head = trailer + frame.trailer_size;
  }
  return list.result();
}

void transmitter::advance(std::size_t bytes) {
  front_sent_ += bytes;
  while (!queue_.empty()) {
    const fpdu& frame = queue_.front();
    const std::size_t buffered = std::size_t{frame.head_size} + frame.trailer_size;
    if (front_sent_ < buffered + frame.payload_size)
      return;
    front_sent_ -= buffered + frame.payload_size;
    begin_ += buffered;
    if (crc_)
      --sealed_;
    if (frame.ends == ending::send)
      waiting_sends_ -= frame.count;
    else if (frame.ends == ending::answer)
      answers_.pop_front();
    if (frame.done != nullptr)
      finished_.push_back(frame.done);
    queue_.pop_front();
  }
  if (run_.max_sends == 0)
    begin_ = end_ = 0;
}

void transmitter::abandon() noexcept {
  queue_.clear();
  answers_.clear();
  long_send_.reset();
  begin_ = end_ = front_sent_ = sealed_ = waiting_sends_ = 0;
  run_ = {};
}

/// Whether TCP would cut the FPDU's trailer in two, if the FPDU began `start` bytes after the start
/// of a segment. Linux siw then reports a wrong CRC, and closes the connection.
bool transmitter::splits_trailer(const fpdu& frame, std::size_t start) const noexcept {
  const std::size_t first = start + frame.head_size + frame.payload_size;
  return (first % mss_) + frame.trailer_size > mss_;
}

/// Queues one FPDU. Returns where an untagged payload goes.
std::byte* transmitter::append(const segment_header& header, const std::byte* tagged_payload,
                               ending ends, completion* done) {
  const std::size_t outside = is_tagged(header.op) ? header.payload : 0;
  const std::size_t head = header_size(header.op) + header.payload - outside;
  const std::size_t trailer = trailer_size(header.payload);
  if (buffer_.size() - end_ < head + trailer)
    make_room(head + trailer);
  queue_.push_back({.payload = tagged_payload,
                    .done = done,
                    .head_size = static_cast<std::uint16_t>(head),
                    .payload_size = static_cast<std::uint16_t>(outside),
                    .trailer_size = static_cast<std::uint8_t>(trailer),
                    .ends = ends});
  return write_header(header, head + trailer);
}

/// Takes `size` bytes of the buffer for an FPDU. Returns where an untagged payload goes.
std::byte* transmitter::write_header(const segment_header& header, std::size_t size) noexcept {
  std::byte* start = buffer_.data() + end_;
  end_ += size;
  // Clears the longest trailer there is. The header and the payload then take back their part.
  constexpr std::size_t longest = 2 * crc_size;
  std::memset(start + size - longest, 0, longest);
  return encode_header(start, header);
}

[[gnu::noinline]] void transmitter::append_message(segment_header header,
                                                   std::span<const std::byte> payload, ending ends,
                                                   completion* done) {
  const std::size_t longest = payload_for_mss(header.op, mss_);
  do {
    const auto part = payload.first(std::min(payload.size(), longest));
    payload = payload.subspan(part.size());
    header.payload = part.size();
    header.last = payload.empty();
    std::byte* inside = append(header, part.data(), header.last ? ends : ending::nothing,
                               header.last ? done : nullptr);
    if (!is_tagged(header.op))
      std::ranges::copy(part, inside);
    header.offset += part.size();
  } while (!header.last);
}

/// Queues what `send` has left open: a run, or a long Send.
void transmitter::catch_up() {
  if (const run ended = std::exchange(run_, {}); ended.sends != 0) {
    queue_.push_back({.head_size = static_cast<std::uint16_t>(end_ - ended.start),
                      .count = static_cast<std::uint16_t>(ended.sends),
                      .ends = ending::send});
    waiting_sends_ += ended.sends;
  }
  if (!long_send_) [[likely]]
    return;
  const auto [header, done] = *long_send_;
  long_send_.reset();
  append_message(header, {long_send_bytes_.data(), header.payload}, ending::send, done);
}

// Leaves as much room as is queued, which keeps the cost of moving constant per byte.
[[gnu::noinline]] void transmitter::make_room(std::size_t size) {
  const std::size_t queued = end_ - begin_;
  if (begin_ != 0)
    std::memmove(buffer_.data(), buffer_.data() + begin_, queued);
  buffer_.resize(std::max(buffer_.size(), size + 2 * queued));
  begin_ = 0;
  end_ = queued;
}

} // namespace rpcrdma::fabric::iwarp
