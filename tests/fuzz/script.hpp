// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the scripts for a whole responder and a whole requester have in common.

#include "fuzz/fuzzer.hpp"
#include "support/simulation.hpp"
#include "transport/echo_protocol.hpp"

namespace rpcrdma::fuzz {

inline constexpr int most_turns = 48;
inline constexpr std::size_t small_budget = std::size_t{128} * 1024;

inline sim::options scripted_device(input& in) {
  return {.windows = !in.one_in(5), .iwarp = in.one_in(5), .queue_depth = in.one_in(3) ? 8U : 64U};
}

inline connection_options scripted_options(input& in) {
  connection_options options{.inline_size = std::size_t{1024} << in.below(2),
                             .credits = 2 + in.below(6),
                             .backchannel_credits = 1 + in.below(2),
                             .max_payload = in.one_in(4) ? 1024U : 65536U,
                             .remote_invalidation = !in.one_in(4)};
  return in.one_in(4) ? options : test::with_echo_binding(options);
}

inline byte_string scripted_private_data(input& in) {
  const std::uint32_t fields = 0x0100'0101U | (in.below(2) << 16U);
  return from_words({in.twist(0xf6ab0e18), in.twist(fields)});
}

inline std::vector<std::size_t> scripted_items(input& in) {
  std::vector<std::size_t> items(in.below(4));
  std::ranges::generate(items, [&] { return in.size(3000); });
  return items;
}

/// The XID, version, credits and procedure of a transport header.
inline word_string scripted_start(input& in, std::uint32_t xid, wire::procedure proc) {
  return {in.twist(xid), in.twist(1), in.twist(8), in.twist(std::uint32_t(proc))};
}

inline void add_segment(input& in, word_string& words, const wire::segment& each) {
  words.insert(words.end(),
               {in.twist(std::uint32_t(each.handle)), in.twist(each.length),
                std::uint32_t(each.offset >> 32U), in.twist(std::uint32_t(each.offset))});
}

/// A message with no chunks.
inline byte_string scripted_inline(input& in, std::uint32_t xid, const word_string& rpc) {
  return in.damage(
      from_words(join(scripted_start(in, xid, wire::procedure::msg), word_string(3), rpc)));
}

inline byte_string scripted_error(input& in, std::uint32_t xid) {
  const word_string body = in.one_in(2) ? word_string{1, 2, 2} : word_string{2};
  return in.damage(from_words(join(scripted_start(in, xid, wire::procedure::error), body)));
}

/// Whatever the peer does, each Send of ours is well formed, and asks for or grants a credit.
inline wire::header decode_ours(byte_view bytes) {
  wire::header header;
  require(wire::decode(bytes, header) == wire::status::ok, "we sent a header that does not decode");
  require(header.credits != 0, "we sent a header with no credits");
  return header;
}

inline void pass_time(input& in, sim::network& network) {
  network.run_for(std::chrono::milliseconds(in.one_in(8) ? 31'000 : in.below(256)));
}

} // namespace rpcrdma::fuzz
