// SPDX-License-Identifier: BSD-3-Clause
#include "transport/channel.hpp"
#include "transport/exchange.hpp"
#include "transport/limits.hpp"

#include <rpcrdma/request.hpp>

#include <fmt/format.h>

namespace rpcrdma {
namespace {

detail::exchange& unanswered(detail::exchange* held) {
  if (held == nullptr)
    detail::throw_error(errc::bad_option, "the request is empty: it has been answered or moved");
  return *held;
}

} // namespace

const wire::call_header& request::header() const { return unanswered(exchange_).header; }

reader request::arguments() const { return reader(body(), wire::encoded_size(header())); }

const message& request::body() const { return unanswered(exchange_).call; }

const connection& request::connection() const { return unanswered(exchange_).via; }

std::size_t request::reply_room() const { return unanswered(exchange_).reply_room; }

std::size_t request::write_chunk_count() const {
  return unanswered(exchange_).offer.writes().size();
}

std::size_t request::write_chunk_room(std::size_t index) const {
  if (index >= write_chunk_count())
    return 0;
  return std::min(exchange_->offer.writes()[index].length,
                  detail::max_message(detail::access::channel(exchange_->via)->options()));
}

buffer request::reply_buffer(std::size_t size) {
  detail::exchange& held = unanswered(exchange_);
  buffer block = held.space.take(size, detail::page_size);
  if (block.size() == size)
    return block;
  const detail::channel& via = *detail::access::channel(held.via);
  block = via.unreserved_memory(size);
  if (block.empty())
    throw exception(errc::no_memory, fmt::format("cannot allocate a reply buffer of {} bytes: {}",
                                                 size, via.pool().describe_limit(false)));
  return block;
}

[[gnu::flatten]] message request::start_reply(wire::accept_status status) const {
  return message(wire::reply_header{.xid = unanswered(exchange_).xid, .accepted = status});
}

[[gnu::flatten]] void request::reply(message answer, callback<const error&> on_done) {
  constexpr std::size_t shortest_reply = 20;
  detail::exchange& held = unanswered(exchange_);
  const detail::message_body& stream = detail::body_of(answer);
  if (stream.size < shortest_reply || stream.size % 4 != 0 || stream.word(0) != held.xid ||
      wire::direction{stream.word(4)} != wire::direction::reply)
    detail::throw_error(errc::bad_message, "a reply has to be a whole RPC reply message, with the "
                                           "call's XID, in 4-byte words");
  std::swap(detail::access::body(held.answer), detail::access::body(answer));
  if (on_done)
    held.on_done = std::move(on_done);
  exchange_ = nullptr;
  held.hand_back(detail::disposition::reply);
}

void request::discard() {
  unanswered(std::exchange(exchange_, nullptr)).hand_back(detail::disposition::discard);
}

void request::drop() noexcept { exchange_->hand_back(detail::disposition::drop); }

} // namespace rpcrdma
