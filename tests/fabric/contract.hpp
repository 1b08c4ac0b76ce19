// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the files of the contract suite share. The suite holds every fabric to
// lib/fabric/fabric.hpp.

#include "support/fabric_fixture.hpp"
#include "support/mentions.hpp"

#include <algorithm>

namespace rpcrdma::test {

inline buffer filled(testbed::host& owner, std::span<const std::byte> content) {
  buffer memory = owner.context.allocate(content.size());
  std::ranges::copy(content, memory.data());
  return memory;
}

inline wire::segment part_of(wire::segment whole, std::size_t offset, std::size_t length) {
  return {whole.handle, static_cast<std::uint32_t>(length), whole.offset + offset};
}

/// Sends a message and waits for it, so that all that `from` has posted before is in effect.
inline void tell(testbed& bed, raw_peer& from, raw_peer& to,
                 std::optional<wire::remote_key> invalidate = {}) {
  const std::size_t before = to.received.size();
  from.send(patterned(32), invalidate);
  REQUIRE(bed.run_until([&] { return to.received.size() > before || to.failure || from.failure; }));
  REQUIRE(from.failure.detail() + to.failure.detail() == "");
}

/// Exposes the client's memory, as a call does.
inline wire::segment offer(testbed& bed, raw_connection& link, const buffer& memory,
                           fabric::use purpose) {
  const wire::segment exposed = link.client.expose(memory, purpose);
  tell(bed, link.client, link.server);
  return exposed;
}

inline void await_completions(testbed& bed, raw_peer& peer, std::size_t total) {
  const bool in_time = bed.run_until([&] { return peer.completions >= total || peer.failure; });
  REQUIRE(peer.failure.detail() == "");
  REQUIRE(in_time);
  REQUIRE(peer.completions == total);
}

inline void await_failure(testbed& bed, raw_peer& peer) {
  REQUIRE(bed.run_until([&] { return static_cast<bool>(peer.failure); }));
}

} // namespace rpcrdma::test
