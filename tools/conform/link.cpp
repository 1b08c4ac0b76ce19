// SPDX-License-Identifier: BSD-3-Clause
#include "conform/link.hpp"

#include "conform/harness.hpp"
#include "conform/message.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::conform {
namespace {

constexpr std::size_t transcript_length = 6;
/// No peer that obeys its credits gets this far ahead.
constexpr std::size_t most_waiting = 4096;

} // namespace

std::optional<std::ptrdiff_t> guarded_buffer::damage() const noexcept {
  const std::span<std::byte> all = memory_.bytes();
  for (const std::span<std::byte> side : {all.first(guard_size), all.last(guard_size)})
    for (const std::byte& each : side)
      if (each != guard)
        return &each - content().data();
  return std::nullopt;
}

link::link(harness& tester, link_options options)
    : tester_(&tester), options_(std::move(options)) {}

void link::send(byte_view data, std::optional<wire::remote_key> invalidate) {
  if (failure_)
    return;
  if (data.size() > options_.send_size)
    throw exception(errc::too_large, fmt::format("a Send of {} bytes does not fit in {}",
                                                 data.size(), options_.send_size));
  remember(true, {{data.begin(), data.end()}, invalidate});
  ++unfinished_;
  std::ranges::copy(data, pair_->send(data.size(), invalidate, this));
}

std::optional<received_send> link::receive(std::optional<duration> limit) {
  tester_->wait([this] { return !received_.empty() || failure_; }, limit);
  if (received_.empty())
    return std::nullopt;
  received_send next = std::move(received_.front());
  received_.pop_front();
  return next;
}

link::pinned_buffer& link::hold(buffer memory, fabric::use purpose) {
  const bool exposes = purpose == fabric::use::remote_read || purpose == fabric::use::remote_write;
  if (unfinished_ == 0)
    in_transfer_.clear();
  pinned_buffer& entry = (exposes ? exposed_ : in_transfer_).emplace_back();
  entry.memory = std::move(memory);
  if (const error refusal = pair_->pin_memory(entry.memory, purpose, *entry.pin))
    throw exception(refusal);
  return entry;
}

guarded_buffer& link::expose(std::size_t size, fabric::use purpose) {
  guarded_buffer& made = exposed_buffers_.emplace_back();
  made.memory_ = tester_->context().allocate(size + (2 * guarded_buffer::guard_size));
  std::ranges::fill(made.memory_.bytes(), guarded_buffer::guard);
  std::ranges::fill(made.content(), guarded_buffer::filler);
  if (!failure_)
    made.segment = pair_->expose(*hold(made.memory_, purpose).pin);
  made.segment.offset += guarded_buffer::guard_size;
  made.segment.length = static_cast<std::uint32_t>(size);
  return made;
}

const guarded_buffer& link::expose_for_read(byte_view content) {
  const guarded_buffer& made = expose(content.size(), fabric::use::remote_read);
  std::ranges::copy(content, made.content().begin());
  return made;
}

const guarded_buffer& link::expose_for_write(std::size_t size) {
  return expose(size, fabric::use::remote_write);
}

void link::revoke(const guarded_buffer& exposed) {
  if (failure_)
    return;
  const auto entry =
      std::ranges::find(exposed_, exposed.memory_.data(),
                        [](const pinned_buffer& each) { return each.memory.data(); });
  if (!pair_->revoke(*entry->pin, exposed.segment.handle, *this))
    ++unfinished_;
}

void link::write(wire::segment target, byte_view data) {
  if (failure_ || data.empty())
    return;
  buffer source = tester_->context().allocate(data.size());
  std::ranges::copy(data, source.data());
  const pinned_buffer& entry = hold(std::move(source), fabric::use::local);
  target.length = static_cast<std::uint32_t>(data.size());
  ++unfinished_;
  pair_->write(*entry.pin, 0, target, this);
}

std::optional<bytes> link::read(wire::segment source, std::optional<duration> limit) {
  if (failure_)
    return std::nullopt;
  if (source.length == 0)
    return bytes{};
  const buffer sink = tester_->context().allocate(source.length);
  const pinned_buffer& entry = hold(sink, fabric::use::read_sink);
  ++unfinished_;
  pair_->read(*entry.pin, 0, source, this);
  if (!flush(limit))
    return std::nullopt;
  return bytes(sink.data(), sink.data() + sink.size());
}

bool link::flush(std::optional<duration> limit) {
  tester_->wait([this] { return unfinished_ == 0 || failure_; }, limit);
  return unfinished_ == 0;
}

void link::close() {
  pair_.reset();
  exposed_.clear();
  in_transfer_.clear();
  if (!failure_)
    failure_ = {errc::closed, "this side closed the connection"};
}

void link::remember(bool sent, received_send message) {
  if (history_.size() == transcript_length)
    history_.pop_front();
  history_.push_back({sent, std::move(message)});
}

std::vector<std::string> link::transcript() const {
  std::vector<std::string> lines;
  for (const auto& [sent, message] : history_) {
    lines.push_back((sent ? "sent " : "received ") + describe(message.data));
    if (message.invalidated)
      lines.back() += fmt::format("\n  by Send with Invalidate of {:#x}",
                                  static_cast<std::uint32_t>(*message.invalidated));
  }
  if (failure_ && failure_ != errc::closed)
    lines.push_back("disconnected: " + failure_.detail());
  return lines;
}

bytes link::on_prepared() { return options_.private_data; }

void link::on_established(byte_view private_data) {
  established_ = true;
  properties_ = pair_->properties();
  peer_private_data_.assign(private_data.begin(), private_data.end());
}

void link::on_receive(byte_view data, std::optional<wire::remote_key> invalidated) {
  if (received_.size() == most_waiting) {
    on_failure({errc::protocol_violation, "the peer floods the connection with Sends"});
    return;
  }
  received_.push_back({{data.begin(), data.end()}, invalidated});
  remember(false, received_.back());
}

void link::on_failure(error cause) {
  if (failure_)
    return;
  failure_ = std::move(cause);
  if (!relayed_to_ || !established_)
    return;
  const std::string relay = properties_.peer.to_string();
  std::string detail = failure_.detail();
  if (const std::size_t at = detail.find(relay); at != std::string::npos)
    failure_ = {static_cast<errc>(failure_.code().value()),
                detail.replace(at, relay.size(), relayed_to_->to_string())};
}

void link::on_complete() { --unfinished_; }

} // namespace rpcrdma::conform
