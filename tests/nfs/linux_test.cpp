// SPDX-License-Identifier: BSD-3-Clause

// The binding, against what the Linux client and server sent each other.

#include "sample.hpp"
#include "support/capture.hpp"
#include "support/catch.hpp"

#include <algorithm>
#include <map>

namespace nfs_test {
namespace {

/// One Send, with the RPC message that it carries or points at.
struct linux_message {
  rpcrdma::wire::header transport;
  bytes rpc;       ///< A call is whole. A reply lacks what went by a Write chunk.
  findings placed; ///< The Read chunk of a call, by its position.

  linux_message(const rpcrdma::test::captured_connection& link, const bytes& send) {
    REQUIRE(decode(send, transport) == rpcrdma::wire::status::ok);
    rpc.assign(send.begin() + static_cast<std::ptrdiff_t>(transport.size), send.end());

    std::map<std::uint32_t, bytes> chunks;
    const auto fetch = [&](std::uint32_t position, const rpcrdma::wire::segment& from) {
      std::ranges::copy(
          link.segment(static_cast<std::uint32_t>(from.handle), from.offset, from.length),
          std::back_inserter(chunks[position]));
    };
    for (const rpcrdma::wire::read_segment each : transport.reads)
      fetch(each.position, each.target);
    if (rpc.empty() && transport.reads.empty())
      for (const rpcrdma::wire::segment each : transport.reply.value())
        fetch(0, each);

    for (auto& [position, content] : chunks) {
      if (position != 0)
        placed.push_back(
            {finding::kind::item, position, static_cast<std::uint32_t>(content.size())});
      content.resize(rpcrdma::wire::padded(content.size()));
      rpc.insert(rpc.begin() + position, content.begin(), content.end());
    }
  }

  /// The length of the Write chunk, of which Linux has at most one.
  [[nodiscard]] std::uint64_t write_chunk() const {
    return transport.writes.empty() ? 0 : (*transport.writes.begin()).total_length();
  }
};

/// Adds an operation to a COMPOUND. A walk only gets there if it takes every earlier one rightly.
stream extend_compound(std::span<const std::byte> xdr, std::size_t tag_at, const stream& last) {
  stream whole{{xdr.begin(), xdr.end()}, {}};
  const std::size_t count_at = 8 + rpcrdma::wire::padded(rpcrdma::wire::load32(&xdr[tag_at]));
  rpcrdma::wire::store32(&whole.xdr[count_at], rpcrdma::wire::load32(&xdr[count_at]) + 1);
  return whole.append(last);
}

struct linux_totals {
  std::size_t calls = 0;
  std::size_t compounds = 0;
  std::size_t read_chunks = 0;
  std::size_t write_chunks = 0;
};

void check_exchange(const linux_message& call, const linux_message& reply, linux_totals& seen) {
  rpcrdma::wire::call_header header;
  rpcrdma::wire::reply_header outcome;
  REQUIRE(decode(call.rpc, header) == rpcrdma::wire::status::ok);
  REQUIRE(decode(reply.rpc, outcome) == rpcrdma::wire::status::ok);
  CAPTURE(header.xid, header.program, header.version, header.procedure);
  const auto arguments = std::span(call.rpc).subspan(encoded_size(header));
  const auto results = std::span(reply.rpc).subspan(encoded_size(outcome));
  ++seen.calls;

  const walked_call walked = walk_call(header, arguments);
  CHECK(walked.known_until == all_known);
  for (finding chunk : call.placed) {
    chunk.offset -= encoded_size(header);
    CHECK(walked.found == findings{chunk});
    ++seen.read_chunks;
  }

  const bool by_chunk = reply.write_chunk() != 0;
  const findings found = walk_reply(header, results, !by_chunk);
  if (by_chunk) {
    // The client may add a segment for the round-up.
    REQUIRE(walked.found.size() == 1);
    CHECK(call.write_chunk() - walked.found.front().length <= 4);
    CHECK(found == findings{{finding::kind::item, results.size(),
                             static_cast<std::uint32_t>(reply.write_chunk())}});
    CHECK(walked.max_reply < 1024);
    ++seen.write_chunks;
  }
  const stream received{{results.begin(), results.end()}, by_chunk ? findings() : found};
  CHECK(walked.max_reply >= reply_header_size + received.reduced_size());

  if (header.program == nfs_program && header.version == 4 && header.procedure == 1) {
    const stream longer_call = extend_compound(arguments, 0, write(3).arguments);
    const stream longer_reply = extend_compound(results, 4, read(3, 3).results);
    CHECK(walk_call(header, longer_call.xdr).found.at(walked.found.size()) ==
          longer_call.marks.back());
    CHECK(walk_reply(header, longer_reply.xdr, !by_chunk).at(found.size()) ==
          longer_reply.marks.back());
    ++seen.compounds;
  }
}

TEST_CASE("the binding finds what Linux placed, and bounds what Linux answered") {
  linux_totals seen;
  for (const rpcrdma::test::captured_connection& link : rpcrdma::test::linux_capture()) {
    std::map<std::uint32_t, linux_message> calls;
    for (const rpcrdma::test::captured_send& send : link.sends) {
      const linux_message each(link, send.bytes);
      const bool is_call = rpcrdma::wire::load32(&each.rpc.at(4)) == 0;
      if (send.from_client && is_call)
        calls.emplace(each.transport.xid, each);
      else if (!send.from_client && !is_call)
        check_exchange(calls.at(each.transport.xid), each, seen);
    }
  }
  CHECK(seen.calls == 54);
  CHECK(seen.compounds == 34);
  CHECK(seen.read_chunks == 4);
  CHECK(seen.write_chunks == 3);
}

} // namespace
} // namespace nfs_test
