// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/stream.hpp"
#include "fabric/rejection.hpp"

#include <fmt/format.h>

namespace rpcrdma::fabric::iwarp {
namespace {

/// An empty Write or Read names no memory, but some adapters refuse STag 0 even there.
constexpr remote_key placeholder_stag{1};
constexpr std::chrono::seconds max_empty_write_delay{3};

} // namespace

stream::stream(sockets::socket_poller& poller, const endpoint& peer,
               const queue_pair_options& options, queue_pair_events& events)
    : poller_(&poller), loop_(&poller.loop()), events_(&events), max_sends_(options.sends),
      keys_(key_table::random_secret()), reads_(transmitter_),
      receiver_(*this, keys_, reads_, transmitter_, options.receive_size),
      silence_limit_(options.peer_timeout),
      watch_(*loop_, [this](std::uint32_t ready) { on_ready(ready); }),
      task_(*loop_, [this] { on_task(); }),
      empty_write_timer_(*loop_, [this] { send_empty_write(); }),
      silence_timer_(*loop_, [this] { check_for_silence(); }) {
  const bool windows = options.registration != registration::region;
  properties_.peer = peer;
  properties_.device = "iwarp";
  properties_.receives = options.receives;
  properties_.registration = windows ? registration::window : registration::region;
  properties_.can_send_invalidate = true;
  properties_.can_take_invalidate = windows;
}

void stream::connect(const queue_pair_options& options) {
  ours_ = make_request(options.crc);
  try {
    socket_ =
        sockets::start_connecting(scheme::iwarp, properties_.peer, options.source, options.tos);
    poller_->add();
    wait_for(EPOLLOUT);
  } catch (const exception& failure) {
    fail(failure.cause());
  }
}

void stream::accept(descriptor socket, mpa_frame request, const queue_pair_options& options) {
  socket_ = std::move(socket);
  poller_->add();
  theirs_ = std::move(request);
  properties_.local = sockets::local_address(socket_);
  ours_ = make_reply(theirs_, options.crc || needs_crc());
  state_ = state::accepting;
  task_.schedule();
  try {
    sockets::tune(socket_, properties_.peer, options.tos);
  } catch (const exception& failure) {
    fail(failure.cause());
  }
}

void stream::send_request() {
  if (error failure = sockets::connect_result(scheme::iwarp, socket_, properties_.peer)) {
    fail(std::move(failure));
    return;
  }
  properties_.local = sockets::local_address(socket_);
  ours_.crc = ours_.crc || needs_crc();
  ours_.private_data = events_->on_prepared();
  if (!send_mpa(socket_, ours_)) {
    fail_to_connect(errc::refused, "the listener closed the connection");
    return;
  }
  state_ = state::awaiting_reply;
  wait_for(EPOLLIN);
}

void stream::read_reply() {
  switch (reply_reader_.read(socket_, theirs_)) {
  case mpa_reader::progress::waiting:
    return;
  case mpa_reader::progress::closed:
    fail_to_connect(errc::refused, "the listener closed the connection without an MPA "
                                   "Reply; it may be full, or not speak iWARP");
    return;
  case mpa_reader::progress::not_mpa:
    fail_to_connect(errc::protocol_violation,
                    "the answer is no MPA Reply; what listens there does not speak iWARP");
    return;
  case mpa_reader::progress::complete:
    break;
  }
  if (theirs_.rejected) {
    fail_to_connect(errc::refused, fmt::format("connection refused; {}",
                                               describe_rejection(theirs_.private_data)));
    return;
  }
  if (const char* feature = unsupported_feature(theirs_)) {
    fail_to_connect(errc::unsupported, fmt::format("the peer asks for {}", feature));
    return;
  }
  if (const auto cause = check_reply(theirs_)) {
    send_terminate(*cause, {});
    fail_to_connect(errc::protocol_violation, "the MPA Reply has " + describe(*cause));
    return;
  }
  establish();
}

void stream::send_reply() {
  ours_.private_data = events_->on_prepared();
  if (!send_mpa(socket_, ours_)) {
    fail_connection(errc::connection_lost, "the peer left before it was accepted");
    return;
  }
  wait_for(EPOLLIN);
  if (state_ == state::accepting)
    establish();
}

// RFC 5044, section 4.4, asks for CRCs unless the path protects the data as well in another way,
// since TCP's checksum is weak. Between two loopback addresses the bytes never leave memory.
bool stream::needs_crc() const {
  return !sockets::is_loopback(properties_.local) || !sockets::is_loopback(properties_.peer);
}

void stream::establish() {
  if (!silence_limit_.start_probing(socket_.get())) {
    fail_connection(errc::fabric_failure, "cannot set keepalives: " + posix::errno_text(errno));
    return;
  }
  silence_timer_.set(detail::after(loop_->now(), silence_limit_.first_check()));
  const stream_terms terms = agree(ours_, theirs_);
  transmitter_.use_crc(terms.crc);
  transmitter_.set_mss(sockets::effective_mss(socket_));
  receiver_.use_crc(terms.crc);
  reads_.set_depth(terms.ord);
  state_ = state::open;
  if (ours_.kind == mpa_kind::request) {
    send_rtr(terms.rtr);
    empty_write_timer_.set(loop_->now() + empty_write_delay_);
  } else if (terms.rtr == ready_to_receive::send) {
    receiver_.expect_send_rtr();
  }
  events_->on_established(theirs_.private_data);
}

void stream::send_rtr(ready_to_receive kind) {
  if (kind == ready_to_receive::write)
    transmitter_.write({}, placeholder_stag, 0, nullptr);
  else if (kind == ready_to_receive::read)
    reads_.post({}, {.handle = placeholder_stag}, nullptr);
  task_.schedule();
}

// Linux siw sends its Reply before it listens for data, and overlooks what lands in between until
// more arrives. So while the responder stays silent, it gets a few empty Writes.
void stream::send_empty_write() {
  if (receiver_.has_heard())
    return;
  send_rtr(ready_to_receive::write);
  empty_write_delay_ *= 4;
  if (empty_write_delay_ <= max_empty_write_delay)
    empty_write_timer_.set(loop_->now() + empty_write_delay_);
}

void stream::fail_to_connect(errc code, std::string_view cause) {
  fail({code, fmt::format("cannot connect to {}: {}",
                          sockets::url_of(scheme::iwarp, properties_.peer), cause)});
}

} // namespace rpcrdma::fabric::iwarp
