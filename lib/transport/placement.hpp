// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the transport asks of a binding.
//
// A binding is the application's code, and it runs on a peer's bytes in the middle of a call's
// steps. So what it throws becomes the error of that one call, and goes no further.

#include "transport/message_body.hpp"

#include <rpcrdma/binding.hpp>

#include <optional>
#include <span>
#include <vector>

namespace rpcrdma::detail {

/// Requester, before sending: marks the call, unless it has marks, and lists its results' sizes.
[[nodiscard]] error mark_arguments(const binding& rules, const wire::call_header& header,
                                   message& call, std::vector<std::size_t>& results,
                                   call_summary& summary);

/// Responder, before running a call: each Read chunk has to be an item that may be placed (RFC
/// 8166, section 6.1).
[[nodiscard]] error check_eligible(const binding& rules, const wire::call_header& header,
                                   const message& call, std::span<const item> chunks);

/// Responder: marks the results in the application's reply.
[[nodiscard]] error mark_results(const binding& rules, const wire::call_header& header,
                                 message& answer);

/// Requester: puts each Write chunk back into a received reply. It fails if a chunk holds anything
/// but its result, or a result has bypassed its chunk (RFC 8166, section 6.1).
[[nodiscard]] error splice_results(const binding& rules, const wire::call_header& header,
                                   message& answer, std::size_t results_offset);

// TCP has no chunks to say what these two find. A binding that throws has only found nothing, since
// the message is whole without it.

/// Responder: the memory that the reply to a call may need. That is pages for each result, and the
/// rest of it unless that is at most `inline_size`.
[[nodiscard]] std::size_t room_for_reply(const binding& rules, const wire::call_header& header,
                                         const message& call, std::size_t inline_size);

/// Requester: where the first result lies in a reply, of which `start` has arrived.
[[nodiscard]] std::optional<item> find_first_result(const binding& rules,
                                                    const wire::call_header& header,
                                                    std::span<const std::byte> start);

/// Pairs the next result of a received reply with its Write chunk. Returns null if it is inline.
placed_chunk* take_chunk(message_body& answer, std::size_t result_length) noexcept;

} // namespace rpcrdma::detail
