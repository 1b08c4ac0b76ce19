// SPDX-License-Identifier: BSD-3-Clause

// The transport header and the RPC header: what decodes encodes to the same bytes, and is not a
// header without its last byte.

#include "fuzz/fuzzer.hpp"
#include "support/capture.hpp"

#include <rpcrdma/wire.hpp>

namespace rpcrdma::fuzz {
namespace {

template <class Header> byte_string encoded(const Header& header) {
  byte_string out(wire::encoded_size(header));
  require(wire::encode(header, std::span(out).first(out.size() - 1)) == 0,
          "a header was encoded into too little room");
  require(wire::encode(header, out) == out.size(), "a header is not as long as announced");
  return out;
}

template <class Header> void require_whole(byte_view header) {
  const byte_string cut(header.begin(), header.end() - 1);
  Header unused;
  require(wire::decode(cut, unused) != wire::status::ok, "a truncated header decoded");
}

byte_string encode_lists(const wire::header& header) {
  const std::vector<wire::read_segment> reads(header.reads.begin(), header.reads.end());
  std::vector<std::vector<wire::segment>> chunks;
  for (const wire::chunk_view each : header.writes)
    chunks.emplace_back(each.begin(), each.end());
  const std::vector<wire::chunk> writes(chunks.begin(), chunks.end());
  wire::message_header again{header.xid, header.credits, header.proc, reads, writes, {}};
  std::vector<wire::segment> reply;
  if (header.reply) {
    reply.assign(header.reply->begin(), header.reply->end());
    again.reply = reply;
  }
  for (const wire::read_segment& each : reads)
    require(each.position % 4 == 0, "a Read position is not aligned");
  return encoded(again);
}

template <class Header> void check_rpc_header(byte_view bytes) {
  Header header;
  if (wire::decode(bytes, header) != wire::status::ok)
    return;
  const byte_string again = encoded(header);
  require(again.size() <= std::min(bytes.size(), wire::max_rpc_header_size),
          "an RPC header is longer than its bytes, or than any can be");
  // Round-up is the only thing that may differ, and ours is zero.
  const auto is_same = [](std::byte ours, std::byte theirs) {
    return ours == theirs || ours == std::byte{0};
  };
  require(std::ranges::equal(again, bytes.first(again.size()), is_same),
          "an RPC header changed in a round trip");
  require_whole<Header>(again);
  if constexpr (std::is_same_v<Header, wire::call_header>)
    require(wire::allows_placement(header) || header.credential.flavor == wire::auth_flavor::gss,
            "placement is forbidden without RPCSEC_GSS");
  else
    require(*wire::describe(header) != '\0', "a reply's status has no words");
}

void check_rpc_headers(byte_view bytes) {
  check_rpc_header<wire::call_header>(bytes);
  check_rpc_header<wire::reply_header>(bytes);
}

} // namespace

void fuzz_header(input in) {
  const byte_view bytes = in.rest();
  check_rpc_headers(bytes);
  wire::header header;
  const wire::status decoded = wire::decode(bytes, header);
  require(bytes.size() < 16 || header.xid == wire::load32(bytes.data()), "the XID was not read");
  if (decoded != wire::status::ok)
    return;
  require(header.size <= bytes.size(), "a header is longer than its Send");
  require_whole<wire::header>(bytes.first(header.size));

  const bool is_error = header.proc == wire::procedure::error;
  const byte_string again =
      is_error
          ? encoded(wire::error_header{header.xid, header.version, header.credits, header.error})
          : encode_lists(header);
  // Our ERR_VERS names our own versions.
  const std::size_t compared = is_error ? 20 : header.size;
  require(again.size() == header.size &&
              std::ranges::equal(std::span(again).first(compared), bytes.first(compared)),
          "a transport header changed in a round trip");
  check_rpc_headers(bytes.subspan(header.size));
}

seed_list header_seeds() {
  seed_list seeds{from_words({1, 1, 8, 4, 1, 1, 1}), from_words({1, 1, 8, 4, 2}),
                  from_words({1, 1, 1, 0, 2, 2}), from_words({1, 1, 0, 0, 0, 2, 3, 4})};
  for (const test::captured_connection& each : test::linux_capture())
    for (const test::captured_send& send : each.sends)
      seeds.push_back(send.bytes);
  return seeds;
}

} // namespace rpcrdma::fuzz
