// SPDX-License-Identifier: BSD-3-Clause
#include "transport/exchange.hpp"

#include "transport/rdma_channel.hpp"

namespace rpcrdma::detail {

wire::status exchange::decode_header() noexcept {
  // The header lies in the first part, since only a Read chunk ends that early.
  const message_body& stream = *access::body(call);
  const wire::status decoded = wire::decode(stream.parts.front().bytes.bytes(), header);
  const bool is_whole_words = stream.size % 4 == 0;
  return decoded != wire::status::ok || is_whole_words ? decoded : wire::status::truncated;
}

void exchange::hand_back(detail::disposition decided) noexcept {
  disposition = decided;
  channel& home = *access::channel(via);
  if (home.is_open() && event_loop::current() == &home.loop()) {
    home.loop().guard([&] { home.requests().resume(*this); });
    return;
  }
  send_home();
}

void exchange::send_home() noexcept {
  // Once it is in the mailbox, its channel may go at any moment.
  const std::shared_ptr<mailbox> box = access::channel(via)->mailbox();
  if (box->send(*this))
    return;
  try {
    retire({errc::closed, "the reply was not sent: its engine no longer exists"});
  } catch (...) { // NOLINT(bugprone-empty-catch): no engine is left to throw it from.
  }
}

void exchange::deliver() {
  channel& home = *access::channel(via);
  if (home.is_open()) {
    home.requests().resume(*this);
    return;
  }
  unlink();
  unpin();
  retire(error(home.cause()));
}

/// Only a queue pair calls this.
void exchange::on_complete() {
  static_cast<rdma_channel&>(*access::channel(via)).responder().on_transfer_done(*this);
}

void exchange::unpin() noexcept {
  arguments_pin = {};
  reply_pin = {};
  writer.clear();
}

void exchange::drop_payloads() noexcept {
  arguments = {};
  space = {};
  reserved = 0;
  offer.clear();
  is_plain = true;
}

void exchange::recycle() noexcept {
  call = {};
  answer = {};
  if (!is_plain)
    drop_payloads();
  recycler<exchange>::give(this);
}

void exchange::retire(const error& outcome) {
  const rpcrdma::connection last_use = std::move(via);
  if (!on_done) {
    recycle();
    return;
  }
  callback<const error&> done = std::move(on_done);
  recycle();
  done(outcome);
}

} // namespace rpcrdma::detail
