// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/seen.hpp"

#include "conform/message.hpp"

#include <fmt/format.h>

namespace rpcrdma::conform::capture_mode {

seen_message::seen_message(const event& from)
    : send(from.send), at(from.at), status(wire::decode(from.send.head, header)) {}

std::optional<wire::direction> seen_message::direction() const noexcept {
  if (!is(wire::procedure::msg) || payload().size() < 8)
    return std::nullopt;
  const wire::direction word{wire::load32(&payload()[4])};
  if (word != wire::direction::call && word != wire::direction::reply)
    return std::nullopt;
  return word;
}

bool seen_message::is_unmistakable() const noexcept {
  if (is(wire::procedure::nomsg))
    return header.size == send.size && (!header.reads.empty() || header.reply);
  // Zeros would pass for a call with the XID 0, so that has to show its RPC version too.
  wire::call_header call;
  return direction() && wire::load32(payload().data()) == header.xid &&
         (header.xid != 0 || wire::decode(payload(), call) == wire::status::ok);
}

std::string show(const captured_send& send, const frame_stamp& at) {
  std::string text = fmt::format("frame {}: {}", at.frame, describe(send.head));
  if (!send.is_whole())
    text += fmt::format("\n  those are the first {} bytes of a Send of {}", send.head.size(),
                        send.size);
  if (send.invalidated)
    text += fmt::format("\n  by Send with Invalidate of {:#x}",
                        static_cast<std::uint32_t>(*send.invalidated));
  return text;
}

} // namespace rpcrdma::conform::capture_mode
