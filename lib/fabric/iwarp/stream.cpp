// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/stream.hpp"

#include "fabric/iwarp/response_prediction.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace rpcrdma::fabric::iwarp {
namespace {

constexpr std::size_t staged_bytes_per_turn = receiver::staging_size;
constexpr std::size_t iovecs_per_turn = 512;
/// A longer run of Sends leaves in parts, so that the peer works on one while we make the next.
constexpr std::size_t sends_per_batch = 32;
/// The MSS can change, and asking for it is a system call. So we ask after this many bytes, and a
/// short send counts for `least_per_send`.
constexpr std::size_t bytes_per_mss_check = std::size_t{1} << 20U;
constexpr std::size_t least_per_send = bytes_per_mss_check / 64;

} // namespace

// Posting.

error stream::pin_memory(const buffer& memory, use purpose, pin& out) {
  out = {.bytes = memory.bytes(), .purpose = purpose, .registration = nullptr, .owned = nullptr};
  return {};
}

wire::segment stream::expose(pin& memory) {
  loop_->count(uses_windows() ? detail::stat::windows_bound : detail::stat::regions_exposed);
  return keys_.open(memory.bytes, memory.purpose);
}

bool stream::revoke(pin& /*memory*/, remote_key key, completion& /*done*/) {
  if (!keys_.close(key))
    return true; // The peer has invalidated it.
  if (uses_windows())
    loop_->count(detail::stat::local_invalidations);
  if (state_ == state::open && (receiver_.is_writing(key) || transmitter_.is_reading(key))) {
    send_terminate(fault::invalid_stag, {});
    fail_connection(errc::access_violation, "the peer was still using a key when it was revoked");
  }
  return true;
}

[[gnu::flatten]] std::byte* stream::send(std::size_t size, std::optional<remote_key> invalidate,
                                         completion* done) {
  if (invalidate || done != nullptr || !transmitter_.can_join_run(size)) [[unlikely]]
    return start_sending(size, invalidate, done);
  return transmitter_.join_run(size);
}

[[gnu::flatten, gnu::noinline]] std::byte*
stream::start_sending(std::size_t size, std::optional<remote_key> invalidate, completion* done) {
  const std::size_t batch = std::min<std::size_t>(sends_per_batch, max_sends_);
  if ((state_ != state::open || transmitter_.waiting_sends() >= batch) && !make_room_for_send())
    return discard(size);
  task_.schedule();
  if (!invalidate && done == nullptr && transmitter_.waiting_sends() < batch) {
    transmitter_.open_run(batch - transmitter_.waiting_sends());
    if (transmitter_.can_join_run(size))
      return transmitter_.join_run(size);
  }
  return transmitter_.send(size, invalidate, done);
}

[[gnu::noinline]] std::byte* stream::discard(std::size_t size) {
  discarded_.resize(std::max(size + 1, discarded_.size()));
  return discarded_.data();
}

[[gnu::noinline]] bool stream::make_room_for_send() {
  const auto is_full = [this] { return transmitter_.waiting_sends() >= max_sends_; };
  if (state_ != state::open)
    return false;
  if (!backlog_ && transmitter_.waiting_sends() == sends_per_batch)
    transmit();
  if (!is_full())
    return true;
  // The peer is at fault only if the socket will not take them either.
  task_.schedule();
  while (is_full() && transmit()) {
  }
  if (is_full() && send_errno_ == 0)
    fail_connection(
        errc::protocol_violation,
        fmt::format("the peer ignores its credits, and has left {} Sends unread", max_sends_));
  return !is_full() && state_ == state::open;
}

void stream::write(const pin& source, std::size_t offset, wire::segment remote, completion* done) {
  if (state_ != state::open)
    return;
  transmitter_.write(source.bytes.subspan(offset, remote.length), remote.handle, remote.offset,
                     done);
  task_.schedule();
}

void stream::read(const pin& sink, std::size_t offset, wire::segment remote, completion* done) {
  if (state_ != state::open)
    return;
  if (reads_.depth() == 0) {
    fail_connection(errc::protocol_violation, "an RDMA Read is needed, but the peer's IRD is 0");
    return;
  }
  reads_.post(sink.bytes.subspan(offset, remote.length), remote, done);
  task_.schedule();
}

// Moving bytes.

void stream::on_ready(std::uint32_t events) {
  if (state_ == state::connecting) {
    send_request();
    return;
  }
  if (state_ == state::awaiting_reply) {
    read_reply();
    return;
  }
  if (loop_->spinning())
    poller_->note_activity(*this);
  if (events != EPOLLOUT)
    receive();
  if ((events & EPOLLOUT) != 0)
    flush();
}

bool stream::try_io() {
  const bool received = receive();
  return (backlog_ && flush()) || received;
}

void stream::set_watched(bool watched) {
  watched_ = watched;
  if (watched)
    wait_for(backlog_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
  else
    watch_.stop();
}

void stream::on_task() {
  if (state_ == state::accepting)
    send_reply();
  if (!backlog_)
    flush();
  report_completions();
  if (send_errno_ != 0) {
    // The peer's last Sends, or its Terminate, may be waiting behind the reset.
    while (receive()) {
    }
    fail_with_errno(send_errno_);
  }
  if (state_ == state::broken) {
    state_ = state::closed;
    events_->on_failure(std::move(failure_));
  }
}

/// One turn. A short read ends it, since asking again would only get EAGAIN.
bool stream::receive() {
  std::size_t total = 0;
  std::size_t staged = 0;
  try {
    for (bool more = true; more && state_ == state::open && total < sockets::bytes_per_turn &&
                           staged < staged_bytes_per_turn;) {
      std::size_t count = 0;
      if (predicts_ && !receiver_.unannounced().empty()) {
        response_prediction guess(receiver_, poller_->staging().next());
        count = received(sockets::receive_into(socket_, guess.pieces()));
        more = count == guess.size();
        is_reusing_staging_ = true;
        predicts_ = guess.commit(count);
        is_reusing_staging_ = false;
      } else {
        const auto to = receiver_.prepare(poller_->staging().next());
        count = received(sockets::receive_into(socket_, to.direct, to.staged));
        more = count == to.size();
        staged += to.staged.size();
        if (count != 0)
          receiver_.commit(to, count);
      }
      total += count;
    }
  } catch (...) {
    // The rest of the staged bytes are gone, and with them our place in the stream.
    fail_connection(errc::fabric_failure, "an exception cut short the handling of a message");
    throw;
  }
  if (total != 0 && !transmitter_.idle())
    task_.schedule();
  return total != 0;
}

/// How many bytes a read brought, if it did not end the stream.
std::size_t stream::received(ssize_t result) {
  if (result > 0)
    return static_cast<std::size_t>(result);
  // A socket reports its error once. If a send has taken it, a read finds only the stream's end.
  if (result == 0 && posix::means_silence(send_errno_))
    fail_with_errno(send_errno_);
  else if (result == 0)
    fail_connection(errc::connection_lost, "the peer closed it");
  else if (!sockets::is_transient(errno))
    fail_with_errno(errno);
  return 0;
}

/// One system call, which calls no one back. False if nothing left.
bool stream::transmit() {
  if (transmitter_.idle() || !may_transmit() || send_errno_ != 0)
    return false;
  std::array<iovec, iovecs_per_turn> room; // NOLINT(*-member-init): `gather` fills what it uses.
  // MSG_EOR makes the next bytes start a TCP segment, on which `gather` counts when it has CRCs.
  const int flags = transmitter_.uses_crc() ? MSG_NOSIGNAL | MSG_EOR : MSG_NOSIGNAL;
  const ssize_t result =
      sockets::send_from(socket_, transmitter_.gather(room, sockets::bytes_per_turn), flags);
  if (result > 0) {
    transmitter_.advance(static_cast<std::size_t>(result));
    sent_since_mss_check_ += std::max(static_cast<std::size_t>(result), least_per_send);
    if (sent_since_mss_check_ >= bytes_per_mss_check) {
      sent_since_mss_check_ = 0;
      transmitter_.set_mss(sockets::effective_mss(socket_));
    }
  } else if (!sockets::is_transient(errno)) {
    send_errno_ = errno;
    task_.schedule();
  }
  return result > 0;
}

/// One turn. What is left over waits for the socket, and so behind the other connections.
bool stream::flush() {
  if (state_ != state::open)
    return false;
  const bool moved = transmit();
  if (const bool left = !transmitter_.idle() && may_transmit(); left != backlog_) {
    backlog_ = left;
    set_watched(watched_);
  }
  report_completions();
  return moved;
}

void stream::report_completions() {
  while (completion* done = transmitter_.take_finished())
    done->on_complete();
}

// What the receiver finds.

bool stream::on_invalidate(remote_key key) {
  if (!uses_windows() || transmitter_.is_reading(key) || !keys_.close(key))
    return false;
  loop_->count(detail::stat::remote_invalidations);
  return true;
}

void stream::on_send(std::span<const std::byte> bytes, std::optional<remote_key> invalidated) {
  events_->on_receive(bytes, invalidated);
}

void stream::on_fault(fault cause, std::span<const std::byte> offender) {
  send_terminate(cause, offender);
  fail_connection(classify(cause), "the peer sent " + describe(cause));
}

void stream::on_terminate(fault cause) {
  fail_connection(classify(cause), "the peer ended it, reporting " + describe(cause));
}

// Ending.

void stream::check_for_silence() {
  if (const auto left = silence_limit_.time_left(socket_.get()))
    silence_timer_.set(detail::after(loop_->now(), *left));
  else
    fail_with_errno(ETIMEDOUT);
}

void stream::wait_for(std::uint32_t events) {
  try {
    watch_.set(socket_.get(), events);
  } catch (const std::system_error& failure) {
    fail_connection(errc::fabric_failure, failure.what());
  }
}

/// As far as it can: a Terminate cannot cut into an FPDU, and is not worth waiting for.
void stream::send_terminate(fault cause, std::span<const std::byte> offender) {
  if (!transmitter_.between_frames())
    return;
  std::array<std::byte, max_terminate_size> frame{};
  ::send(socket_.get(), frame.data(), encode_terminate(frame, cause, offender), MSG_NOSIGNAL);
}

void stream::fail_connection(errc code, std::string_view cause) {
  fail({code, fmt::format("lost the connection with {}: {}",
                          sockets::url_of(scheme::iwarp, properties_.peer), cause)});
}

void stream::fail_with_errno(int number) {
  fail_connection(errc::connection_lost,
                  posix::means_silence(number) ? posix::silence_text : posix::errno_text(number));
}

void stream::fail(error cause) {
  if (state_ == state::broken || state_ == state::closed)
    return;
  state_ = state::broken;
  failure_ = std::move(cause);
  close();
  task_.schedule();
}

void stream::close() noexcept {
  receiver_.stop();
  transmitter_.abandon();
  empty_write_timer_.cancel();
  silence_timer_.cancel();
  watch_.stop();
  if (socket_)
    poller_->remove(*this);
  socket_ = {};
}

} // namespace rpcrdma::fabric::iwarp
