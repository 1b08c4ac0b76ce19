// SPDX-License-Identifier: BSD-3-Clause
#include "transport/request_table.hpp"

#include "transport/channel.hpp"

#include <rpcrdma/request.hpp>

namespace rpcrdma::detail {

exchange& request_table::open(std::uint32_t xid) {
  if (spare_ == nullptr) {
    spare_ = recycler<exchange>::take();
    access::channel(spare_->via) = via_->shared_from_this();
  }
  exchange& call = *std::exchange(spare_, nullptr);
  call.xid = xid;
  call.state = exchange_state::checking;
  calls_.push_back(call);
  ++unanswered_;
  return call;
}

void request_table::dispatch(exchange& call, wire::status header) {
  if (header != wire::status::ok) [[unlikely]] {
    answer_bad_header(call, header);
    return;
  }
  call.state = exchange_state::with_application;
  via_->loop().count(stat::calls_received);
  request handle;
  access::exchange(handle) = &call;
  via_->hand_over(std::move(handle));
}

/// RFC 5531, section 9, and RFC 8166, section 4.5.2.
[[gnu::noinline]] void request_table::answer_bad_header(exchange& call, wire::status fault) {
  constexpr std::uint32_t rpc_version = 2;
  constexpr std::uint32_t auth_badcred = 1;
  wire::reply_header answer{.xid = call.xid, .accepted = wire::accept_status::garbage_arguments};
  if (fault == wire::status::bad_version) {
    answer.denied = wire::reject_status::rpc_mismatch;
    answer.low = answer.high = rpc_version;
  } else if (fault == wire::status::bad_auth) {
    answer.denied = wire::reject_status::auth_error;
    answer.auth_status = auth_badcred;
  }
  via_->log_peer_fault("refused the RPC header of", call.xid, wire::describe(fault));
  call.answer = message(answer);
  call.disposition = disposition::reply;
  resume(call);
}

void request_table::resume(exchange& call) {
  --unanswered_;
  if (call.disposition == disposition::reply) [[likely]] {
    sender_->send_reply(call);
    return;
  }
  if (call.disposition == disposition::drop)
    via_->fail({errc::closed, "a request was dropped without a reply"});
  call.unlink();
  retire(call);
}

void request_table::release(exchange& call) {
  call.unlink();
  if (spare_ != nullptr || call.failure || call.on_done) [[unlikely]] {
    retire(call);
    return;
  }
  if (!call.is_plain)
    drop_payloads(call);
  call.call = {};
  call.answer = {};
  // Letting go of memory can run the application's `on_release`, which may have answered another.
  if (exchange* other = std::exchange(spare_, &call)) [[unlikely]]
    other->retire({});
}

[[gnu::flatten, gnu::noinline]] void request_table::drop_payloads(exchange& call) noexcept {
  call.unpin();
  sender_->reclaim(call);
  call.drop_payloads();
}

[[gnu::flatten, gnu::noinline]] void request_table::retire(exchange& call) {
  call.unpin();
  sender_->reclaim(call);
  const error outcome = std::exchange(call.failure, {});
  via_->loop().guard([&] { call.retire(outcome); });
}

void request_table::close(const error& cause) {
  if (spare_ != nullptr)
    std::exchange(spare_, nullptr)->retire(cause);
  while (!calls_.empty()) {
    exchange& call = calls_.pop_front();
    call.unpin();
    call.failure = {};
    if (call.state != exchange_state::with_application)
      via_->loop().guard([&] { call.retire(cause); });
  }
}

} // namespace rpcrdma::detail
