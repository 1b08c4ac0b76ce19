// SPDX-License-Identifier: BSD-3-Clause
#include "transport/channel.hpp"

#include "wire/plain.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

/// Receives beyond both directions' credits, for messages that hold none.
constexpr std::uint32_t spare_receives = 2;
constexpr std::uint32_t least_credits = 2;
constexpr unsigned most_logged_faults = 8;

} // namespace

channel::channel(event_loop& loop, std::shared_ptr<channel_owner> owner, connection_options options,
                 role side, std::chrono::milliseconds stall_timeout)
    : loop_(&loop), mailbox_(loop.mailbox()), pool_(loop.memory().shared_from_this()),
      owner_(std::move(owner)), options_(std::move(options)), role_(side),
      responder_(*this, side == role::client, stall_timeout),
      handshake_timer_(
          loop,
          [this] {
            fail({errc::timed_out,
                  fmt::format("the connection with {} did not come up in {} ms",
                              info_.peer.to_string(), options_.connect_timeout.count())});
          }),
      closing_(loop, [this] { continue_closing(); }) {}

rpcrdma::connection channel::handle() {
  rpcrdma::connection result;
  access::channel(result) = shared_from_this();
  return result;
}

// Coming up.

fabric::queue_pair_options channel::queue_options() const {
  const std::uint32_t beside_credits = options_.backchannel_credits + spare_receives;
  return {
      .send_size = options_.inline_size,
      .receive_size = options_.inline_size,
      .receives = options_.credits + beside_credits,
      .min_receives = least_credits + beside_credits,
      .sends = 2 * (options_.credits + beside_credits),
      .exposes = is_client(),
      .registration = options_.registration,
      .crc = options_.crc,
      .tos = options_.tos,
      .peer_timeout = options_.peer_timeout,
  };
}

void channel::start(const endpoint& peer, auto&& open_queues) {
  self_ = shared_from_this();
  info_.peer = peer;
  loop_->add(*this);
  handshake_timer_.set(after(loop_->now(), options_.connect_timeout));
  try {
    queues_ = open_queues();
  } catch (const exception& thrown) {
    fail(thrown.cause());
  }
}

void channel::connect(fabric::provider& fabric, const endpoint& peer,
                      std::optional<endpoint> source, call_table& calls, requester_rules rules) {
  client_calls_ = &calls;
  client_rules_ = rules;
  fabric::queue_pair_options wanted = queue_options();
  wanted.source = source;
  start(peer, [&] { return fabric.connect(peer, wanted, *this); });
}

void channel::accept(fabric::connect_request& peer) {
  start(peer.peer(), [&] { return peer.accept(*loop_, queue_options(), *this); });
}

/// A client says so only if every key that it sends can take it. A server sends no keys.
bool channel::offers_invalidation() const noexcept {
  const fabric::properties& device = queues_->properties();
  return options_.remote_invalidation &&
         (is_client() ? device.can_take_invalidate : device.can_send_invalidate);
}

std::vector<std::byte> channel::on_prepared() {
  const wire::private_data_bytes ours = wire::encode(
      wire::private_data{offers_invalidation(), options_.inline_size, options_.inline_size});
  return {ours.begin(), ours.end()};
}

void channel::on_established(std::span<const std::byte> private_data) {
  if (cause_)
    return;
  handshake_timer_.cancel();
  const wire::private_data theirs =
      wire::find_private_data(private_data).value_or(wire::private_data());
  const fabric::properties& device = queues_->properties();
  info_ = {
      .local = device.local,
      .peer = device.peer,
      .device = device.device,
      .send_threshold = std::min(options_.inline_size, theirs.receive_size),
      .receive_threshold = std::min(options_.inline_size, theirs.send_size),
      .registration = device.registration,
      .remote_invalidation = offers_invalidation() && theirs.remote_invalidation,
  };

  const std::uint32_t credits =
      std::min(options_.credits, device.receives - options_.backchannel_credits - spare_receives);
  responder_.grant(is_client() ? options_.backchannel_credits : credits);
  publish_credits(is_client() ? 1 : credits);
  established_ = true;
  open_.store(true, std::memory_order_release);
  loop_->count(stat::connections_opened);
  if (is_client()) {
    requester_ = std::make_unique<requester>(*this, *client_calls_, client_rules_, credits);
    requester_->start();
  }
  owner_->on_established(*this);
}

call_table* channel::callbacks() {
  if (is_client() || !is_open())
    return nullptr;
  if (!requester_) {
    callbacks_ = std::make_unique<callback_table>(*loop_, options_);
    requester_ = std::make_unique<requester>(
        *this, callbacks_->calls, requester_rules{.reverse = true}, options_.backchannel_credits);
    requester_->start();
  }
  return &callbacks_->calls;
}

// Receiving.

/// RFC 8167, section 4.1. Where no RPC header shows the direction, the chunks do: callbacks and
/// their replies have none, and only a call has a Read list.
bool channel::is_call(const wire::header& header,
                      std::span<const std::byte> payload) const noexcept {
  if (header.proc == wire::procedure::error)
    return false;
  if (header.proc == wire::procedure::nomsg)
    return !is_client() || (!header.reads.empty() && !header.reply);
  if (payload.size() < 8)
    return !is_client();
  const auto direction = wire::direction{wire::load32(payload.data() + 4)};
  return is_client() ? direction == wire::direction::call : direction != wire::direction::reply;
}

[[gnu::flatten]] void channel::on_receive(std::span<const std::byte> bytes,
                                          std::optional<wire::remote_key> /*invalidated*/) {
  if (!is_open())
    return;
  // Here the compiler knows all of the header but two words, so every test of it folds away.
  if (wire::is_plain_message(bytes))
    route(wire::load_plain_header(bytes), bytes.subspan(wire::min_header_size));
  else
    decode_and_route(bytes);
}

[[gnu::noinline]] void channel::decode_and_route(std::span<const std::byte> bytes) {
  wire::header header;
  if (const wire::status fault = wire::decode(bytes, header); fault != wire::status::ok)
    on_bad_header(header, fault, bytes.size());
  else
    route(header, bytes.subspan(header.size));
}

void channel::route(const wire::header& header, std::span<const std::byte> payload) {
  if (is_call(header, payload)) {
    heard_from_peer_ = true;
    responder_.on_call(header, payload);
  } else {
    on_reply(header, payload);
  }
}

/// RFC 8166, sections 4.5 and 4.6. A client cannot tell the direction, so it never answers.
void channel::on_bad_header(const wire::header& header, wire::status fault, std::size_t size) {
  const bool known_version = header.version == wire::protocol_version;
  const bool unanswerable =
      header.proc == wire::procedure::done || header.proc == wire::procedure::error;
  if (is_client() || size < wire::min_header_size || (known_version && unanswerable))
    ignore(header.xid, wire::describe(fault));
  else if (known_version)
    responder_.refuse({.xid = header.xid}, wire::describe(fault));
  else
    responder_.refuse({header.xid, header.version, 0, wire::error_kind::version},
                      wire::describe(wire::status::bad_version));
}

void channel::on_reply(const wire::header& header, std::span<const std::byte> payload) {
  if (!requester_)
    ignore(header.xid, "no call awaits it");
  else if (!header.reads.empty())
    ignore(header.xid, "a reply cannot have a Read list");
  else if (header.proc == wire::procedure::nomsg &&
           (!header.reply || header.reply->total_length() == 0))
    ignore(header.xid, "RDMA_NOMSG has no Reply chunk");
  else if (header.proc == wire::procedure::msg &&
           (payload.size() < 8 || wire::load32(payload.data()) != header.xid))
    ignore(header.xid, "its RPC message is missing, or has another XID");
  else
    requester_->on_reply(header, payload);
}

void channel::hand_over(request call) {
  loop_->guard([&] { owner_->on_request(std::move(call)); });
}

void channel::ignore(std::uint32_t xid, std::string_view why) {
  loop_->count(stat::messages_dropped);
  log_peer_fault("dropped", xid, why);
}

[[gnu::cold, gnu::noinline]] void channel::log_peer_fault(std::string_view what, std::uint32_t xid,
                                                          std::string_view why) {
  if (logged_faults_ == most_logged_faults)
    return;
  const bool last = ++logged_faults_ == most_logged_faults;
  loop_->log_limited(log_level::warning,
                     fmt::format("{} XID {:#010x} from {}: {}{}", what, xid, info_.peer.to_string(),
                                 why,
                                 last ? " (no more of these are logged for this connection)" : ""));
}

// Closing.

void channel::on_failure(error cause) { fail(cause); }

void channel::on_engine_shutdown() { close_now({errc::closed, "the engine was destroyed"}); }

void channel::close() {
  const auto close_here = [](channel& self) {
    self.fail({errc::closed, "the application closed the connection"});
  };
  if (is_open() && event_loop::current() == loop_)
    close_here(*this);
  else
    mailbox_->post([self = shared_from_this(), close_here] { close_here(*self); });
}

[[gnu::cold, gnu::noinline]] void channel::fail(const error& cause) {
  if (cause_)
    return;
  cause_ = cause;
  open_.store(false, std::memory_order_release);
  closing_.schedule();
}

void channel::close_now(const error& cause) {
  fail(cause);
  closes_now_ = true;
  if (self_)
    closing_.schedule();
}

void channel::continue_closing() {
  if (!queues_ || std::exchange(disconnected_, true) || queues_->disconnect(*this))
    finish();
  else if (closes_now_)
    closing_.schedule(); // Behind the other connections that close now, so that all flush at once.
}

void channel::finish() {
  const std::shared_ptr<channel> keep = std::move(self_);
  handshake_timer_.cancel();
  closing_.unlink();
  unlink();
  queues_.reset(); // The fence.

  // The requester lets go first, because the application's code runs from here on.
  if (established_)
    loop_->count(stat::connections_closed);
  if (requester_)
    requester_->close(cause_);
  responder_.close(cause_);
  if (callbacks_) {
    callbacks_->calls.fail_queued(cause_);
    callbacks_->calls.run_due_handlers();
    callbacks_.reset();
  }
  std::exchange(owner_, nullptr)->on_closed(*this);
}

} // namespace rpcrdma::detail
