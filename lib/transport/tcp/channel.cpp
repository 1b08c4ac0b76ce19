// SPDX-License-Identifier: BSD-3-Clause
#include "transport/tcp/channel.hpp"

#include "transport/limits.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail::tcp {
namespace {

constexpr std::size_t iovecs_per_turn = 256;

} // namespace

channel::channel(const channel_setup& setup)
    : detail::channel(setup), poller_(&loop().services().use<sockets::socket_poller>(loop())),
      parser_(max_message(options())), responder_(*this, setup.stall_timeout),
      silence_limit_(options().peer_timeout),
      watch_(loop(), [this](std::uint32_t events) { on_ready(events); }),
      flushing_(loop(), [this] { end_pass(); }), resuming_(loop(), [this] { resume(); }),
      silence_timer_(loop(), [this] { check_for_silence(); }) {}

buffer channel::unreserved_memory(std::size_t size) const {
  if (size == 0 || size > max_message(options()))
    return pool().allocate(size);
  if (pool().bytes_in_use() + size <= pool().payload_limit(false) / 2)
    if (buffer block = pool().allocate(size); !block.empty())
      return block;
  const std::align_val_t page{page_size};
  const auto release = [page](std::byte* start) { ::operator delete(start, page); };
  std::unique_ptr<std::byte, decltype(release)> pages(
      static_cast<std::byte*>(::operator new(size, page)), release);
  const std::span bytes(pages.get(), size);
  return pool().adopt(bytes, [owned = std::move(pages)] {});
}

// Coming up.

void channel::connect(const endpoint& peer, const std::optional<endpoint>& source,
                      sockets::port_choice port) {
  begin(peer);
  try {
    socket_ = sockets::start_connecting(scheme::tcp, peer, source, options().tos, port);
    poller_->add();
    watch_for(EPOLLOUT);
  } catch (const exception& failure) {
    fail(failure.cause());
  }
}

void channel::accept(posix::descriptor socket, const endpoint& peer) {
  begin(peer);
  socket_ = std::move(socket);
  poller_->add();
  try {
    sockets::tune(socket_, peer, options().tos);
  } catch (const exception& failure) {
    fail(failure.cause());
  }
  open();
}

void channel::open() {
  if (!silence_limit_.start_probing(socket_.get()))
    fail_connection(errc::fabric_failure, "cannot set keepalives: " + posix::errno_text(errno));
  silence_timer_.set(after(loop().now(), silence_limit_.first_check()));
  set_watched(true);
  establish({.local = sockets::local_address(socket_),
             .peer = info().peer,
             .device = "tcp",
             .send_threshold = max_message(options()),
             .receive_threshold = max_message(options())},
            options().credits);
}

void channel::start_sending(call_table& calls, sender_rules rules, std::uint32_t credits) {
  requester_.emplace(*this, calls, rules, credits).start();
}

// Events.

void channel::on_ready(std::uint32_t events) {
  if (!was_established()) {
    if (const error failure = sockets::connect_result(scheme::tcp, socket_, info().peer))
      fail(failure);
    else
      open();
    return;
  }
  if (loop().spinning())
    poller_->note_activity(*this);
  if (paused_ && (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0)
    on_end_of_input();
  else if (events != EPOLLOUT)
    receive();
  if ((events & EPOLLOUT) != 0)
    flush();
}

bool channel::try_io() {
  const bool received = receive();
  return (backed_up_ && flush()) || received;
}

void channel::set_watched(bool watched) {
  watched_ = watched;
  const std::uint32_t input = paused_ ? EPOLLRDHUP : EPOLLIN;
  if (watched)
    watch_for(draining_ ? EPOLLOUT : input | (backed_up_ ? EPOLLOUT : 0U));
  else
    watch_.stop();
}

void channel::watch_for(std::uint32_t events) {
  try {
    watch_.set(socket_.get(), events);
  } catch (const std::system_error& failure) {
    fail_connection(errc::fabric_failure, failure.what());
  }
}

// Receiving.

/// One turn. A short read ends it, since asking again would only get EAGAIN.
bool channel::receive() {
  const auto staging = poller_->staging().next();
  std::size_t total = 0;
  std::size_t staged = 0;
  for (bool more = true; more && is_open() && !paused_ && total < sockets::bytes_per_turn &&
                         staged < staging.size();) {
    const auto direct = parser_.in_body() ? parser_.window() : std::span<std::byte>();
    const auto ahead = staging.first(lookahead_);
    const ssize_t result = sockets::receive_into(socket_, direct, ahead);
    if (result <= 0) {
      if (result == 0)
        on_end_of_input();
      else if (!sockets::is_transient(errno))
        fail_with_errno(errno);
      break;
    }
    const auto count = static_cast<std::size_t>(result);
    const std::size_t placed = std::min(count, direct.size());
    more = count == direct.size() + ahead.size();
    if (more && direct.size() < long_record)
      lookahead_ = std::min(4 * lookahead_, staging.size());
    total += count;
    staged += count - placed;
    heard_ = true;
    if (placed != 0)
      parser_.filled(placed);
    if (const auto rest = take(ahead.first(count - placed)); paused_) {
      read_ahead_.assign(rest.begin(), rest.end());
      unparsed_ = read_ahead_;
      set_watched(watched_);
    }
  }
  return total != 0;
}

/// Returns what is left if it pauses.
std::span<const std::byte> channel::take(std::span<const std::byte> bytes) try {
  using event = wire::record_parser::event;
  while (is_open() && !paused_) {
    if (parser_.is_between_records()) {
      bytes = take_small_records(bytes);
      if (bytes.empty() || !is_open())
        break;
    }
    switch (parser_.consume(bytes)) {
    case event::need_bytes:
      return {};
    case event::head:
      paused_ = !begin_record();
      break;
    case event::full:
      requester_->continue_reply(parser_);
      break;
    case event::record:
      end_record();
      break;
    case event::too_long:
      refuse_long_record();
      break;
    case event::not_rpc:
      fail_connection(errc::protocol_violation,
                      "the peer sent a record that is neither an RPC call nor a reply");
      break;
    }
  }
  return bytes;
} catch (...) {
  // The rest of the staged bytes are gone, and with them our place in the stream.
  fail_connection(errc::fabric_failure, "an exception cut short the handling of a message");
  throw;
}

/// Delivers the small records at the front of `bytes` that are whole, and can be taken now. The
/// parser would do the same with each, in several times the instructions.
[[gnu::flatten, gnu::noinline]] std::span<const std::byte>
channel::take_small_records(std::span<const std::byte> bytes) {
  while (const std::size_t size = wire::whole_record_size(bytes, options().inline_size)) {
    const auto record = bytes.subspan(sizeof(wire::record_mark), size);
    const auto direction = wire::direction{wire::load32(&record[4])};
    if (direction == wire::direction::reply && requester_)
      requester_->on_reply(record);
    else if (direction == wire::direction::call && responder_.has_room())
      responder_.on_call(record);
    else
      break;
    bytes = bytes.subspan(sizeof(wire::record_mark) + size);
    if (!is_open())
      break;
  }
  return bytes;
}

/// False if the record is a call that has to wait.
bool channel::begin_record() {
  const wire::record_head head = parser_.head();
  if (head.size.value_or(long_record) >= long_record)
    lookahead_ = least_lookahead;
  if (head.direction == wire::direction::call)
    return responder_.begin_call(parser_);
  if (requester_) {
    requester_->begin_reply(parser_);
  } else {
    ignore(head.xid, "no call awaits it");
    parser_.accept({});
  }
  return true;
}

void channel::end_record() {
  if (parser_.head().direction == wire::direction::call)
    responder_.end_call(parser_.size());
  else if (requester_)
    requester_->end_reply(parser_.size());
}

void channel::refuse_long_record() {
  constexpr std::size_t start_of_mpa = 0x4d50'4120; // "MPA ": RFC 5044, section 7.1.1.
  fail_connection(errc::protocol_violation,
                  parser_.size() == start_of_mpa
                      ? "the peer speaks iWARP, and this is plain TCP"
                      : fmt::format("the peer announced a record of {} bytes or more, over the "
                                    "limit of {} that follows from connection_options::max_payload",
                                    parser_.size(), max_message(options())));
}

void channel::resume() {
  if (draining_ || !std::exchange(paused_, false))
    return;
  unparsed_ = take(unparsed_);
  set_watched(watched_);
}

// Sending.

[[gnu::noinline]] void channel::start_batch() {
  if (batched_ != 0 && !backed_up_)
    transmit();
  flushing_.schedule();
}

/// One system call. False if nothing left.
bool channel::transmit() {
  if (writer_.unwritten() == 0 || send_errno_ != 0)
    return false;
  std::array<iovec, iovecs_per_turn> room; // NOLINT(*-member-init): `gather` fills what it uses.
  const ssize_t result =
      sockets::send_from(socket_, writer_.gather(room, sockets::bytes_per_turn), MSG_NOSIGNAL);
  if (result > 0) {
    writer_.advance(static_cast<std::size_t>(result));
  } else if (!sockets::is_transient(errno)) {
    send_errno_ = errno;
    flushing_.schedule();
  }
  if (const bool left = writer_.unwritten() != 0; left != backed_up_) {
    backed_up_ = left;
    set_watched(watched_);
  }
  return result > 0;
}

/// One turn. What is left over waits for the socket, and so behind the other connections.
bool channel::flush() {
  if (!is_open())
    return false;
  batched_ = 0;
  const bool moved = transmit();
  responder_.on_written();
  if (requester_)
    requester_->on_written();
  if (draining_ && !backed_up_)
    fail_with_errno(0);
  return moved;
}

void channel::end_pass() {
  flush();
  if (send_errno_ == 0)
    return;
  while (receive()) { // The peer's last replies may be waiting behind the reset.
  }
  fail_with_errno(send_errno_);
}

// Ending.

void channel::check_for_silence() {
  if (const auto left = silence_limit_.time_left(socket_.get()))
    silence_timer_.set(after(loop().now(), *left));
  else
    fail_with_errno(ETIMEDOUT);
}

/// A client that has shut down only its own half still reads, and gets the replies that are ready.
void channel::on_end_of_input() {
  transmit();
  if (!is_client() && backed_up_ && send_errno_ == 0) {
    paused_ = draining_ = true;
    set_watched(watched_);
    return;
  }
  // A socket reports its error once. If a send has taken it, a read finds only the stream's end.
  fail_with_errno(posix::means_silence(send_errno_) ? send_errno_ : 0);
}

void channel::fail_connection(errc code, std::string_view why) {
  fail({code, fmt::format("lost the connection with {}: {}",
                          sockets::url_of(scheme::tcp, info().peer), why)});
}

/// 0 stands for the end of the stream.
void channel::fail_with_errno(int number) {
  std::string why = "the peer closed it";
  if (posix::means_silence(number))
    why = posix::silence_text;
  else if (number != 0 && number != ECONNRESET && number != EPIPE)
    why = posix::errno_text(number);
  else if (is_client() && !heard_) // TCP connects before a server can say no.
    why = "the server closed it without a word; it may be full, refuse this address or port, or "
          "not speak RPC on TCP";
  fail_connection(errc::connection_lost, why);
}

void channel::fence() {
  watch_.stop();
  flushing_.unlink();
  resuming_.unlink();
  silence_timer_.cancel();
  paused_ = false;
  if (socket_) {
    poller_->remove(*this);
    // A reset frees a client's port at once, which matters where there are only 359 reserved ones.
    // It also frees the kernel's memory from a peer that has stopped reading.
    if (is_client() ? cause() != errc::closed : backed_up_)
      sockets::reset_on_close(socket_);
  }
  socket_ = {};
  writer_ = {};
  read_ahead_ = std::vector<std::byte>();
  if (requester_)
    requester_->close(cause());
  responder_.close();
}

} // namespace rpcrdma::detail::tcp
