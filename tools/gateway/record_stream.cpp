// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/record_stream.hpp"

#include <fmt/format.h>

#include <poll.h>

#include <algorithm>

namespace rpcrdma::gateway {
namespace {
/// The most buffers that Asio passes to one system call.
constexpr std::size_t max_gather = 64;
} // namespace

record_stream::record_stream(asio::io_context& io, owner& user, std::size_t max_record)
    : owner_(user), socket_(io), max_record_(max_record), parser_(max_record), watchdog_(io) {}

void record_stream::open(tcp::socket socket, std::vector<std::byte> preamble,
                         std::optional<std::chrono::milliseconds> patience,
                         posix::silence_limit silence) {
  socket_ = std::move(socket);
  preamble_ = std::move(preamble);
  patience_ = patience;
  silence_ = silence;
  period_ = std::min(period_, patience.value_or(period_));
  state_ = state::open;

  socket_error failure;
  if (!socket_.set_option(tcp::no_delay(true), failure) &&
      !silence_.start_probing(socket_.native_handle()))
    failure.assign(errno, boost::system::system_category());
  if (failure) {
    on_socket_error(failure);
    return;
  }
  watch();
  write();
  read();
}

void record_stream::resume() {
  if (std::exchange(paused_, false))
    parse();
}

void record_stream::send(message record, std::size_t tag) {
  if (state_ != state::unopened && state_ != state::open)
    return;
  const wire::record_mark mark = wire::mark_for(record.size());
  queue_.push_back({mark, std::move(record), tag});
  write();
}

void record_stream::finish() {
  if (state_ == state::unopened) {
    end({});
  } else if (state_ == state::open) {
    state_ = state::finishing;
    write();
    resume();
  }
}

void record_stream::close() {
  state_ = state::closed;
  socket_ = tcp::socket(socket_.get_executor());
  watchdog_.cancel();
  queue_.clear(); // Closing has cancelled the write that pointed into it.
}

void record_stream::parse() {
  while (state_ == state::open) {
    switch (parser_.consume(unparsed_)) {
    case wire::record_parser::event::need_bytes:
      read();
      return;
    case wire::record_parser::event::head:
      if (const auto memory = owner_.on_head(parser_.head())) {
        parser_.accept(*memory);
        break;
      }
      paused_ = true;
      return;
    case wire::record_parser::event::full: // It is never asked for.
    case wire::record_parser::event::record:
      owner_.on_record(parser_.size());
      break;
    case wire::record_parser::event::too_long:
      end(fmt::format("a TCP record of {} bytes or more is over the limit of {} (--max-payload)",
                      parser_.size(), max_record_));
      return;
    case wire::record_parser::event::not_rpc:
      end("a TCP record is neither an RPC call nor a reply");
      return;
    }
  }
  // Closing with bytes unread would reset the connection, and lose what has been written.
  if (state_ != state::closed)
    read();
}

void record_stream::read() {
  const auto window = state_ == state::open ? parser_.window() : std::span<std::byte>();
  const std::array buffers{asio::buffer(window.data(), window.size()), asio::buffer(ahead_)};
  socket_.async_read_some(buffers, [this, self = shared_from_this(), room = window.size()](
                                       const socket_error& failure, std::size_t count) {
    if (failure || state_ == state::closed) {
      on_socket_error(failure);
      return;
    }
    const std::size_t placed = std::min(count, room);
    read_idle_ = {};
    parser_.filled(placed);
    unparsed_ = std::span(ahead_).first(count - placed);
    parse();
  });
}

void record_stream::write() {
  if (writing_ || (state_ != state::open && state_ != state::finishing))
    return;
  gather();
  if (gathered_.empty()) {
    if (state_ == state::finishing) {
      state_ = state::lingering;
      socket_error failure;
      if (socket_.shutdown(tcp::socket::shutdown_send, failure))
        on_socket_error(failure);
    }
    return;
  }
  writing_ = true;
  socket_.async_write_some(
      std::span(gathered_),
      [this, self = shared_from_this()](const socket_error& failure, std::size_t count) {
        if (failure || state_ == state::closed)
          on_socket_error(failure);
        else
          on_written(count);
      });
}

void record_stream::gather() {
  gathered_.clear();
  std::size_t skip = written_;
  const auto add = [&](std::span<const std::byte> bytes) {
    if (skip < bytes.size())
      gathered_.emplace_back(bytes.data() + skip, bytes.size() - skip);
    skip -= std::min(skip, bytes.size());
  };
  add(preamble_);
  for (const outgoing& next : queue_) {
    if (gathered_.size() >= max_gather)
      break;
    add(next.mark);
    for (std::size_t part = 0; part < next.record.part_count(); ++part)
      add(next.record.part(part));
  }
}

void record_stream::on_written(std::size_t count) {
  write_idle_ = {};
  written_ += count;
  if (written_ >= preamble_.size()) {
    written_ -= preamble_.size();
    preamble_.clear();
  }
  while (preamble_.empty() && !queue_.empty()) {
    const std::size_t size = sizeof(wire::record_mark) + queue_.front().record.size();
    if (written_ < size)
      break;
    written_ -= size;
    const std::size_t tag = queue_.front().tag;
    queue_.pop_front();
    owner_.on_sent(tag);
  }
  writing_ = false;
  write();
}

void record_stream::watch() {
  watchdog_.expires_after(period_);
  watchdog_.async_wait([this, self = shared_from_this()](const socket_error&) {
    if (state_ != state::closed)
      check_progress();
    if (state_ != state::closed)
      watch();
  });
}

void record_stream::check_progress() {
  const auto none = std::chrono::milliseconds(0);
  read_idle_ = state_ == state::open && parser_.in_body() ? read_idle_ + period_ : none;
  write_idle_ = writing_ || state_ == state::lingering ? write_idle_ + period_ : none;

  // No read is under way in a pause, to notice that the peer has gone.
  pollfd hang_up{socket_.native_handle(), POLLRDHUP, 0};
  if ((paused_ && ::poll(&hang_up, 1, 0) > 0) ||
      (state_ == state::lingering && write_idle_ > period_))
    end({});
  else if (patience_ && read_idle_ > *patience_)
    end("the TCP peer stalled in the middle of a record (--stall-timeout)");
  else if (patience_ && write_idle_ > *patience_)
    end("the TCP peer stalled, and reads nothing (--stall-timeout)");
  else if (has_fallen_silent())
    on_socket_error(asio::error::timed_out);
}

bool record_stream::has_fallen_silent() {
  until_silence_check_ -= period_;
  if (until_silence_check_.count() > 0)
    return false;
  const auto left = silence_.time_left(socket_.native_handle());
  until_silence_check_ = left.value_or(period_);
  return !left;
}

void record_stream::on_socket_error(const socket_error& failure) {
  const bool hung_up = failure == asio::error::eof || failure == asio::error::connection_reset ||
                       failure == asio::error::broken_pipe;
  if (state_ != state::open)
    end({});
  else if (posix::means_silence(failure.value()))
    end(std::string("TCP: ") + posix::silence_text + (patience_ ? "" : ", or takes no bytes"));
  else if (!hung_up)
    end("TCP: " + failure.message());
  else
    end(parser_.in_body() ? "the TCP connection ended in the middle of a record" : "");
}

void record_stream::end(const std::string& fault) {
  if (state_ == state::closed)
    return;
  close();
  owner_.on_stream_closed(fault);
}

} // namespace rpcrdma::gateway
