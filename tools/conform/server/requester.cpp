// SPDX-License-Identifier: BSD-3-Clause
#include "conform/server/requester.hpp"

#include "conform/case.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::conform::server_mode {
namespace {

/// Receives beyond the window, for callbacks and for answers that should not come.
constexpr std::uint32_t spare_receives = 4;

link_options options_for(const requester_options& wanted) {
  const wire::private_data_bytes encoded = wire::encode(wanted.meaning);
  return {.private_data = wanted.private_data.value_or(bytes(encoded.begin(), encoded.end())),
          .send_size = wanted.meaning.send_size,
          .receives = std::clamp(wanted.credits, 8U, widest_window) + spare_receives,
          .registration =
              wanted.meaning.remote_invalidation ? registration::window : registration::automatic};
}

/// RFC 8167, section 4.1. A Long callback has no direction word, but only a call has Read chunks.
bool is_callback(const transport_message& message) {
  if (message.proc == wire::procedure::nomsg)
    return !message.reads.empty() && !message.reply;
  return message.proc == wire::procedure::msg && message.payload.size() >= 8 &&
         wire::load32(&message.payload[4]) == static_cast<std::uint32_t>(wire::direction::call);
}

} // namespace

requester::requester(server_under_test& server, const requester_options& wanted)
    : credits(wanted.credits), server_(&server), options_(wanted),
      link_(server.tester.connect(server.chosen.server, options_for(wanted))),
      advertised_(wire::find_private_data(link_->peer_private_data())) {}

std::size_t requester::call_threshold() const noexcept {
  return std::min(options_.meaning.send_size,
                  advertised_.value_or(wire::private_data()).receive_size);
}

std::size_t requester::reply_threshold() const noexcept {
  return std::min(options_.meaning.receive_size, advertised_.value_or(options_.meaning).send_size);
}

std::uint32_t requester::window() const noexcept {
  return std::min({credits, granted_, link_->properties().receives - spare_receives});
}

offer requester::prepare(const rpc_call& call, const layout& plan) {
  offer made = lay_out(*link_, call, plan);
  made.message.credits = credits;
  return made;
}

void requester::send(const offer& call) { send(call, encode(call.message)); }

void requester::send(const offer& call, byte_view instead) {
  if (instead.size() > call_threshold())
    skip(fmt::format("it needs a Send of {} bytes, and the server takes {}", instead.size(),
                     call_threshold()));
  in_flight_.insert_or_assign(call.message.xid, call);
  link_->send(instead);
}

void requester::check_invalidation(const received_send& got, const offer* call) const {
  if (!got.invalidated || !options_.strict)
    return;
  const std::string actual =
      fmt::format("Send with Invalidate of {:#x}", static_cast<std::uint32_t>(*got.invalidated));
  if (!options_.meaning.remote_invalidation)
    fail("a plain Send, since the requester's R flag is clear", actual);
  if (!advertised_ || !advertised_->remote_invalidation)
    fail("a plain Send, since the responder's R flag is clear", actual);
  if (call == nullptr || !call->owns(*got.invalidated))
    fail("no invalidation, or that of a handle of this call", actual);
}

void requester::take_callback(const received_send& got, transport_message message) {
  if (!takes_callbacks_)
    fail("no callback, since none was asked for", describe(message));
  check_invalidation(got, nullptr);
  wire::call_header header;
  if (wire::decode(message.payload, header) == wire::status::ok && header.procedure == 0)
    answer_callback(message.xid, {}, 1);
  else
    callbacks_.push_back(std::move(message));
}

std::optional<answer> requester::take(const received_send& got) {
  if (options_.strict && got.data.size() > reply_threshold())
    fail(fmt::format("no Send above the inline threshold of {} bytes", reply_threshold()),
         describe(got.data));
  std::optional<transport_message> message = decode(got.data);
  if (!message)
    fail("a well-formed header of RPC-over-RDMA version 1", describe(got.data));
  if (is_callback(*message)) {
    take_callback(got, std::move(*message));
    return std::nullopt;
  }

  const auto call = in_flight_.extract(message->xid);
  if (call.empty())
    fail(in_flight_.empty() ? "no message" : "an answer with the XID of a call in flight",
         describe(got.data));
  check_invalidation(got, &call.mapped());
  if (message->proc != wire::procedure::error) {
    if (options_.strict && message->credits == 0)
      fail("a grant of at least 1 credit", describe(got.data));
    granted_ = message->credits;
  }
  answer result = reassemble(call.mapped(), std::move(*message));
  result.invalidated = got.invalidated;
  return result;
}

std::optional<answer> requester::poll(std::optional<duration> limit) {
  const auto deadline =
      std::chrono::steady_clock::now() + limit.value_or(server_->tester.timeout());
  do {
    const std::optional<received_send> got =
        link_->receive(deadline - std::chrono::steady_clock::now());
    if (!got)
      break;
    if (std::optional<answer> result = take(*got))
      return result;
  } while (std::chrono::steady_clock::now() < deadline);
  return std::nullopt;
}

void requester::fail_for_silence(std::string expected) const {
  if (link_->failure())
    fail(std::move(expected), "the connection ended: " + link_->failure().detail());
  fail(std::move(expected),
       fmt::format("nothing in {} s",
                   std::chrono::duration<double>(server_->tester.timeout()).count()));
}

answer requester::receive() {
  std::optional<answer> got = poll();
  if (!got)
    fail_for_silence("an answer");
  return std::move(*got);
}

answer requester::exchange(const offer& call) {
  send(call);
  return receive();
}

answer requester::call(const rpc_call& call, const layout& plan) {
  answer got = exchange(prepare(call, plan));
  got.require_success();
  return got;
}

std::optional<answer> requester::exchange_or_close(const offer& call) {
  send(call);
  std::optional<answer> got = poll();
  if (!got && !link_->failure())
    fail_for_silence("an answer, or the end of the connection");
  if (!got) // The guard bytes count all the same.
    std::ignore = reassemble(call, {.proc = wire::procedure::error});
  return got;
}

std::uint32_t requester::open_window(std::uint32_t least) {
  call(server_->null());
  if (window() < least)
    skip(fmt::format("it needs {} credits, and the server grants {}", least, granted_));
  return window();
}

void requester::burst(std::uint32_t count) {
  for (std::uint32_t index = 0; index < count; ++index)
    send(prepare(server_->null()));
  for (std::uint32_t index = 0; index < count; ++index) {
    const std::optional<answer> got = poll();
    if (!got)
      fail_for_silence(fmt::format("replies to all {} calls, not only {}", count, index));
    got->require_success();
  }
}

void requester::require_silence() {
  const rpc_call probe = server_->null();
  send(prepare(probe));
  std::optional<answer> got = poll();
  if (!got)
    fail_for_silence("the next call to be answered");
  if (got->header.xid == probe.xid())
    got = poll(server_->chosen.settle);
  if (got)
    fail("no answer", got->describe());
  if (link_->failure())
    fail_for_silence("the connection to stay up");
}

transport_message requester::await_callback() {
  const auto deadline = std::chrono::steady_clock::now() + server_->tester.timeout();
  while (callbacks_.empty()) {
    const duration left = deadline - std::chrono::steady_clock::now();
    const std::optional<received_send> got =
        left > duration() ? link_->receive(left) : std::nullopt;
    if (!got)
      fail_for_silence("a callback that recalls the delegation");
    std::ignore = take(*got);
  }
  transport_message first = std::move(callbacks_.front());
  callbacks_.pop_front();
  return first;
}

void requester::answer_callback(std::uint32_t xid, byte_view results, std::uint32_t grant) {
  link_->send(encode({.xid = xid,
                      .credits = grant,
                      .payload = xdr_writer().words({xid, 1, 0, 0, 0, 0}).raw(results).data}));
}

} // namespace rpcrdma::conform::server_mode
