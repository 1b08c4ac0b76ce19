// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/relay.hpp"

#include "common/console.hpp"

#include <boost/asio/post.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::gateway {
namespace {

/// Calls are admitted beyond the credits, so that a callback's reply is not stuck behind them.
constexpr std::size_t calls_beyond_credits = 64;
/// One connection's calls, and the replies that they may get, stop at this part of --memory.
constexpr std::size_t shares_of_memory = 8;
/// So many of a connection's failed calls are logged. The rest are only counted.
constexpr unsigned max_reports = 3;
/// While the server stays down, a client waits so long to be disconnected.
constexpr std::chrono::milliseconds reconnect_brake{500};

std::size_t max_calls(const settings& config) {
  return config.transport.connection.credits + calls_beyond_credits;
}

/// The most that the reply to a call can be, by the binding.
std::size_t reply_bound(const binding& protocol, const wire::call_header& header,
                        const message& call) {
  struct adder final : binding::visitor {
    std::size_t total = 0;
    bool item(std::size_t /*offset*/, std::uint32_t /*length*/) override { return true; }
    void expect_result(std::uint32_t max_length) override { total += max_length; }
    void absent_result() override {}
  } results;
  const reader arguments(call, wire::encoded_size(header));
  const std::size_t rest = protocol.walk_call(header, arguments, results).max_reply;
  return rest + results.total;
}

/// The longest reply that could fit what the peer offered.
std::size_t room_for_reply(const request& asked) {
  std::size_t room = asked.reply_room();
  for (std::size_t chunk = 0; chunk < asked.write_chunk_count(); ++chunk)
    room += wire::padded(asked.write_chunk_room(chunk));
  return room / 4 * 4;
}

bool is_plain_compound(const wire::call_header& call) {
  return call.program == 100003 && call.version == 4 && call.procedure == 1 &&
         wire::allows_placement(call);
}

/// Why the server could not make sense of a call, or null.
const char* complaint_in(const message& answer, bool to_plain_compound) {
  reader words(answer, 8);
  if (words.u32() != 0) // MSG_DENIED
    return nullptr;
  words.skip(4);
  words.skip(wire::padded(words.u32()));
  const wire::accept_status accepted{words.u32()};
  if (accepted == wire::accept_status::garbage_arguments)
    return "GARBAGE_ARGS";
  if (accepted != wire::accept_status::success || !to_plain_compound)
    return nullptr;
  switch (words.u32()) {
  case 10036:
    return "NFS4ERR_BADXDR";
  case 10044:
    return "NFS4ERR_OP_ILLEGAL";
  case 10070:
    return "NFS4ERR_TOO_MANY_OPS";
  default:
    return nullptr;
  }
}

message first_bytes(message whole, std::size_t size) {
  if (size >= whole.size())
    return whole;
  message start;
  start.append(whole, 0, size);
  return start;
}

wire::reply_header failed_with(std::uint32_t xid, wire::accept_status status) {
  return {.xid = xid, .accepted = status};
}

/// True for the errors of `errc` that end the connection, and not one call alone.
bool ends_connection(const error& failure) {
  const errc code{failure.code().value()};
  return (code >= errc::closed && code < errc::timed_out) || code == errc::cancelled;
}

} // namespace

relay::relay(worker& home, const endpoint& client)
    : home_(home), client_(client), client_on_tcp_(config().listen.scheme == scheme::tcp),
      stream_(std::make_shared<record_stream>(home.io, *this, config().max_record())),
      timer_(home.io) {}

void relay::start() {
  home_.relays.insert(shared_from_this());
  if (home_.draining)
    close();
  else
    connect();
}

void relay::on_connected(const std::string& description) {
  say(fmt::format("relaying to {}: {}", config().to.to_string(), description));
}

void relay::on_unreachable(const std::string& cause) {
  home_.count(tally::unreachable);
  // A Linux client on RDMA comes straight back. If it were sent straight away again, both would
  // spin.
  const clock::time_point now = clock::now();
  const bool known = now - home_.shared.last_unreachable.exchange(now) < 2 * reconnect_brake;
  timer_.expires_at(known ? now + reconnect_brake : now);
  timer_.async_wait([self = shared_from_this(), cause](const socket_error&) {
    self->fail(fmt::format("cannot reach {}: {}", self->config().to.to_string(), cause));
  });
}

// Records from TCP.

relay::placement relay::on_head(const wire::record_head& head) {
  const bool is_call = head.direction == wire::direction::call;
  arriving_.xid = head.xid;
  return is_call ? place_call(head) : place_reply(head);
}

void relay::on_record(std::size_t size) {
  arrival record = std::exchange(arriving_, {});
  if (record.is == arrival::kind::call)
    relay_call(std::move(record), size);
  else if (record.is == arrival::kind::reply)
    relay_reply(std::move(record), size);
}

relay::placement relay::place(buffer memory) {
  arriving_.bytes = memory.bytes();
  arriving_.body.append(std::move(memory));
  return arriving_.bytes;
}

relay::placement relay::place_inline(std::size_t size) {
  return arriving_.bytes = arriving_.body.extend(size);
}

relay::placement relay::wait_for_pool() {
  timer_.expires_after(std::chrono::milliseconds(1));
  timer_.async_wait([self = shared_from_this()](const socket_error& cancelled) {
    if (!cancelled)
      self->stream_->resume();
  });
  return std::nullopt;
}

// Requests: from RDMA to TCP, and their replies back.

void relay::on_request(request incoming) {
  const std::uint32_t xid = incoming.header().xid;
  if (!relaying() || (state_ == state::draining && !client_on_tcp_)) {
    incoming.discard();
  } else if (requests_.contains(xid)) {
    home_.count(tally::duplicates);
    incoming.discard();
  } else if (stream_->backlog() > 2 * max_calls(config())) {
    fail("the TCP peer answers calls that it has not read");
  } else {
    home_.count(client_on_tcp_ ? tally::callbacks : tally::calls);
    stream_->send(incoming.body(), 0);
    requests_.emplace(xid, std::move(incoming));
    if (client_on_tcp_)
      stream_->resume();
  }
}

relay::placement relay::place_reply(const wire::record_head& head) {
  const auto found = requests_.find(head.xid);
  if (found == requests_.end()) {
    report_call(head.xid, "a reply on TCP matches no call, and is dropped");
    return std::span<std::byte>();
  }
  arriving_.is = arrival::kind::reply;

  request& asked = found->second;
  const std::size_t size =
      std::min(head.size.value_or(config().max_record()), room_for_reply(asked));
  if (asked.write_chunk_count() == 0 && size <= asked.connection().info().send_threshold)
    return place_inline(size);
  try {
    return place(asked.reply_buffer(size));
  } catch (const exception&) {
    // Only a tiny budget reserves less than the room. To wait while holding that could deadlock.
    return place_inline(size);
  }
}

void relay::relay_reply(arrival record, std::size_t size) {
  const std::uint32_t xid = record.xid;
  message answer = first_bytes(std::move(record.body), size);
  // What was kept of an overlong reply fills the peer's room. A word more makes it ERR_CHUNK.
  if (size > answer.size())
    answer.append_u32(0);

  request asked = std::move(requests_.extract(xid).mapped());
  report_if_malformed(answer, is_plain_compound(asked.header()));
  ++replies_leaving_;
  try {
    asked.reply(std::move(answer), [self = shared_from_this(), xid](const error& failure) {
      if (failure && !ends_connection(failure))
        self->report_call(xid, "the reply cannot be relayed: " + failure.detail());
      --self->replies_leaving_;
      self->settle();
    });
  } catch (const exception& failure) {
    fail(fmt::format("the reply to XID {:#010x}: {}", xid, failure.what()));
  }
}

// Calls: from TCP to RDMA, and their replies back.

relay::placement relay::place_call(const wire::record_head& head) {
  if (state_ == state::draining && client_on_tcp_) {
    arriving_ = {};
    return std::span<std::byte>();
  }
  if (const auto earlier = calls_.find(head.xid); earlier != calls_.end()) {
    pass_duplicate(head.xid, earlier->second.since);
    return std::span<std::byte>();
  }
  // The server may be holding calls until its callback is answered, and that answer comes behind.
  const bool callback_waits = client_on_tcp_ && !requests_.empty();
  if (admitted_calls_ >= max_calls(config()) ||
      (admitted_bytes_ >= config().memory() / shares_of_memory && !callback_waits))
    return std::nullopt;

  // A call in several fragments gets room for the longest, so that it never waits half read.
  // One that could never be sent gets none, and is refused when it has gone by.
  const std::size_t longest = client_on_tcp_
                                  ? std::min(config().max_record(), config().memory() / 2)
                                  : config().transport.connection.inline_size;
  const std::size_t size = head.size.value_or(longest);
  placement memory = std::span<std::byte>();
  if (size <= longest)
    memory = size <= record_stream::read_ahead || !client_on_tcp_ ? place_inline(size)
                                                                  : place_in_pool(size);
  if (memory)
    arriving_.is = arrival::kind::call;
  return memory;
}

relay::placement relay::place_in_pool(std::size_t size) {
  if (!arriving_.lease && !awaiting_budget_) {
    const auto later = [&io = home_.io, weak = weak_from_this()](call_budget::lease granted) {
      asio::post(io, [weak, lease = std::move(granted)]() mutable {
        if (const auto self = weak.lock(); self && self->state_ == state::open) {
          self->awaiting_budget_ = false;
          self->arriving_.lease = std::move(lease);
          self->stream_->resume();
        }
      });
    };
    arriving_.lease = home_.shared.budget.take(size, later);
    awaiting_budget_ = !arriving_.lease;
  }
  if (awaiting_budget_)
    return std::nullopt;
  buffer memory = home_.shared.pool.try_allocate(size);
  return memory.empty() ? wait_for_pool() : place(std::move(memory));
}

/// One reply will answer both copies. But the server may have dropped the first, and on RDMA a
/// call can only be retransmitted on a new connection.
void relay::pass_duplicate(std::uint32_t xid, clock::time_point first_sent) {
  home_.count(tally::duplicates);
  if (client_on_tcp_ && clock::now() - first_sent > config().stall_timeout)
    fail(fmt::format("the client retransmits XID {:#010x}, which the server has not answered "
                     "within --stall-timeout",
                     xid));
}

void relay::relay_call(arrival call, std::size_t size) {
  const std::uint32_t xid = call.xid;
  std::size_t charge = std::max(call.bytes.size(), record_stream::read_ahead);
  ++admitted_calls_;
  admitted_bytes_ += charge;
  if (size > call.bytes.size()) {
    refuse(failed_with(xid, wire::accept_status::system_error),
           fmt::format("a call of {} bytes is too long for {}", size,
                       client_on_tcp_ ? "--memory" : "the backchannel"),
           charge);
    return;
  }

  wire::call_header header;
  if (const auto status = wire::decode(call.bytes.first(size), header);
      status != wire::status::ok) {
    const wire::reply_header mismatch{
        .xid = xid, .denied = wire::reject_status::rpc_mismatch, .low = 2, .high = 2};
    refuse(status == wire::status::bad_version
               ? mismatch
               : failed_with(xid, wire::accept_status::garbage_arguments),
           fmt::format("bad RPC header: {}", wire::describe(status)), charge);
    return;
  }
  if (has_ended(xid)) {
    refuse(failed_with(xid, wire::accept_status::system_error),
           "it repeats a call that got RDMA_ERROR", charge);
    return;
  }
  if (client_on_tcp_) {
    const std::size_t bound =
        reply_bound(*config().transport.connection.binding, header, call.body);
    admitted_bytes_ += bound;
    charge += bound;
  }

  home_.count(client_on_tcp_ ? tally::calls : tally::callbacks);
  calls_[xid] = {clock::now(), charge, is_plain_compound(header), std::move(call.lease)};
  call_by_rdma(first_bytes(std::move(call.body), size),
               [self = shared_from_this(), xid](const error& failure, reply answer) {
                 self->on_reply(xid, failure, std::move(answer));
               });
}

void relay::on_reply(std::uint32_t xid, const error& failure, reply answer) {
  if (!relaying())
    return;
  const call_in_flight call = std::move(calls_.extract(xid).mapped());
  if (!failure) {
    report_if_malformed(answer.body(), call.is_plain_compound);
    stream_->send(std::move(answer.body()), call.charge);
  } else if (ends_connection(failure)) {
    on_rdma_closed(failure); // The call may have run. Only its sender may repeat it.
  } else {
    if (failure == errc::peer_chunk || failure == errc::peer_version) {
      if (ended_.size() == max_calls(config()))
        ended_.pop_front();
      ended_.push_back({xid, clock::now()});
    }
    refuse(failed_with(xid, wire::accept_status::system_error), failure.detail(), call.charge);
  }
}

/// RDMA_ERROR is permanent (RFC 8166, section 4.5). But in time an XID may mean another call.
bool relay::has_ended(std::uint32_t xid) {
  while (!ended_.empty() && clock::now() - ended_.front().when > config().stall_timeout)
    ended_.pop_front();
  return std::ranges::find(ended_, xid, &ended_call::xid) != ended_.end();
}

void relay::refuse(const wire::reply_header& verdict, const std::string& cause,
                   std::size_t charge) {
  report_call(verdict.xid, cause);
  stream_->send(message(verdict), charge);
}

void relay::on_sent(std::size_t charge) {
  if (charge == 0) // A request, not the reply to a call.
    return;
  --admitted_calls_;
  admitted_bytes_ -= charge;
  stream_->resume();
  settle();
}

// Ending.

void relay::drain() {
  if (state_ != state::open)
    return;
  state_ = state::draining;
  stream_->resume();
  settle();
}

void relay::on_stream_closed(const std::string& fault) {
  if (relaying() && !fault.empty())
    say("disconnected: " + fault);
  else if (relaying() && !client_on_tcp_)
    say("disconnected: the server closed its connection");

  if (client_on_tcp_)
    close();
  else
    flush();
}

void relay::on_rdma_closed(const error& cause) {
  if (relaying() && (client_on_tcp_ || cause != errc::connection_lost))
    say("disconnected: " + cause.detail());

  if (client_on_tcp_)
    flush();
  else
    close();
}

void relay::flush() {
  if (!relaying())
    return;
  state_ = state::flushing;
  if (client_on_tcp_)
    stream_->finish();
  else if (replies_leaving_ == 0)
    close();
}

/// Takes the next step towards closing, if nothing holds it up any more.
void relay::settle() {
  if (replies_leaving_ != 0)
    return;
  if (state_ == state::draining && requests_.empty() && admitted_calls_ == 0 &&
      arriving_.is == arrival::kind::none)
    flush();
  else if (state_ == state::flushing && !client_on_tcp_)
    close();
}

void relay::fail(const std::string& cause) {
  if (relaying())
    say("disconnected: " + cause);
  close();
}

void relay::close() {
  if (std::exchange(state_, state::closed) == state::closed)
    return;
  stream_->close();
  timer_.cancel();
  for (auto& [xid, unanswered] : requests_)
    unanswered.discard();
  requests_.clear();
  disconnect();
  calls_.clear();
  arriving_ = {};
  --home_.shared.connections;
  // Later, because the stream that called this has only a reference.
  asio::post(home_.io, [self = shared_from_this()] { self->home_.relays.erase(self); });
}

// The log.

void relay::say(const std::string& text) const {
  cli::say_limited(fmt::format("{}: {}", client_.to_string(), text));
}

void relay::report_call(std::uint32_t xid, const std::string& cause) {
  home_.count(tally::failures);
  if (reports_ == max_reports)
    return;
  const bool last = ++reports_ == max_reports;
  say(fmt::format("XID {:#010x}: {}{}", xid, cause,
                  last ? " (this connection's further failures are only counted)" : ""));
}

void relay::report_if_malformed(const message& answer, bool to_plain_compound) {
  if (const char* complaint = complaint_in(answer, to_plain_compound))
    report_call(reader(answer).u32(),
                fmt::format("the call is malformed, and was answered with {}", complaint));
}

} // namespace rpcrdma::gateway
