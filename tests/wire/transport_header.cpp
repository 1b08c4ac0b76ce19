// SPDX-License-Identifier: BSD-3-Clause
#include "support/capture.hpp"
#include "support/catch.hpp"
#include "support/words.hpp"

#include <rpcrdma/wire.hpp>

#include <random>

namespace rpcrdma::test {
namespace {

byte_string encode_again(const wire::header& header) {
  const std::vector<wire::read_segment> reads(header.reads.begin(), header.reads.end());
  std::vector<std::vector<wire::segment>> segments;
  for (const wire::chunk_view each : header.writes)
    segments.emplace_back(each.begin(), each.end());
  const std::vector<wire::chunk> writes(segments.begin(), segments.end());
  wire::message_header fields{header.xid, header.credits, header.proc, reads, writes};
  std::vector<wire::segment> reply;
  if (header.reply) {
    reply.assign(header.reply->begin(), header.reply->end());
    fields.reply = reply;
  }
  byte_string bytes(wire::encoded_size(fields));
  REQUIRE(wire::encode(fields, bytes) == bytes.size());
  return bytes;
}

wire::status status_of(const word_string& words) {
  wire::header header;
  return wire::decode(from_words(words), header);
}

/// Two Read segments, a Write chunk of two segments, an empty one, and a Reply chunk.
byte_string header_with_every_list() {
  return from_words(join(word_string{7, 1, 32, 0},
                         word_string{1, 100, 0xa1, 5, 1, 2, 1, 100, 0xa2, 6, 3, 4, 0},
                         word_string{1, 2, 0xb1, 10, 0, 1, 0xb2, 0xffffffff, 0, 2, 1, 0, 0},
                         word_string{1, 1, 0xc1, 4096, 0xffffffff, 0xfffffffe}));
}

/// The RPC message that a captured Send carries, inline or in Long form.
byte_string rpc_message_of(const captured_connection& connection, const captured_send& send,
                           const wire::header& header) {
  byte_string stream(send.bytes.begin() + std::ptrdiff_t(header.size), send.bytes.end());
  const auto fetch = [&](const wire::segment& each) {
    stream = join(stream, connection.segment(std::uint32_t(each.handle), each.offset, each.length));
  };
  if (header.proc == wire::procedure::nomsg && send.from_client)
    for (const wire::read_segment each : header.reads)
      fetch(each.target);
  else if (header.proc == wire::procedure::nomsg && header.reply)
    for (const wire::segment each : *header.reply)
      fetch(each);
  return stream;
}

} // namespace

TEST_CASE("every message that Linux sent decodes, and its header encodes to the same bytes",
          "[8166-01][8166-28]") {
  std::size_t messages = 0;
  std::size_t long_calls = 0;
  std::array<std::size_t, 3> with_list{};
  for (const captured_connection& connection : linux_capture()) {
    for (const captured_send& send : connection.sends) {
      wire::header header;
      REQUIRE(wire::decode(send.bytes, header) == wire::status::ok);
      CHECK(encode_again(header) ==
            byte_string(send.bytes.begin(), send.bytes.begin() + std::ptrdiff_t(header.size)));

      const byte_string stream = rpc_message_of(connection, send, header);
      const auto round_trip = [&](auto rpc) {
        REQUIRE(wire::decode(stream, rpc) == wire::status::ok);
        CHECK(rpc.xid == header.xid);
        byte_string again(wire::encoded_size(rpc));
        wire::encode(rpc, again);
        CHECK(std::equal(again.begin(), again.end(), stream.begin()));
      };
      const bool is_call = to_words(stream).at(1) == 0;
      is_call ? round_trip(wire::call_header()) : round_trip(wire::reply_header());

      ++messages;
      long_calls += std::size_t(send.from_client && header.proc == wire::procedure::nomsg);
      with_list[0] += std::size_t(!header.reads.empty());
      with_list[1] += std::size_t(!header.writes.empty());
      with_list[2] += std::size_t(header.reply.has_value());
    }
  }
  CHECK(messages == 110);
  CHECK(long_calls == 1);
  CHECK(std::ranges::count(with_list, 0U) == 0);
}

TEST_CASE("a header with every list decodes to its fields") {
  const byte_string bytes = header_with_every_list();
  wire::header header;
  const byte_string send = join(bytes, patterned(8));
  REQUIRE(wire::decode(send, header) == wire::status::ok);
  CHECK(header.size == bytes.size());
  CHECK(header.xid == 7);
  CHECK(header.credits == 32);
  REQUIRE(header.reads.size() == 2);
  CHECK(*header.reads.begin() == wire::read_segment{100, {wire::remote_key{0xa1}, 5, 0x100000002}});
  REQUIRE(header.writes.size() == 2);
  CHECK((*header.writes.begin()).total_length() == 0x100000009);
  CHECK((*++header.writes.begin()).empty());
  CHECK(header.reply.value_or(wire::chunk_view()).total_length() == 4096);
  CHECK(encode_again(header) == bytes);
}

TEST_CASE("a header cut at any byte is truncated, and shows no list") {
  const byte_string bytes = header_with_every_list();
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const byte_string cut(bytes.begin(), bytes.begin() + std::ptrdiff_t(size));
    wire::header header;
    CHECK(wire::decode(cut, header) == wire::status::truncated);
    CHECK((header.reads.empty() && header.writes.empty() && !header.reply));
  }
}

TEST_CASE("each fault in a header is named", "[8166-46]") {
  CHECK(status_of({1, 2, 1, 0, 0, 0, 0}) == wire::status::bad_version);
  for (const std::uint32_t proc : {2U, 3U, 5U})
    CHECK(status_of({1, 1, 1, proc, 0, 0, 0}) == wire::status::bad_procedure);
  CHECK(status_of({1, 1, 1, 0, 2, 0, 0}) == wire::status::bad_value);
  CHECK(status_of({1, 1, 1, 0, 0, 2, 0}) == wire::status::bad_value);
  CHECK(status_of({1, 1, 1, 0, 0, 0, 2}) == wire::status::bad_value);
  CHECK(status_of({1, 1, 1, 0, 1, 42, 9, 9, 9, 9, 0, 0, 0}) == wire::status::bad_position);
  CHECK(status_of({1, 1, 1, 4, 3}) == wire::status::bad_value);
  // These counts overflow 32 bits when multiplied by 16.
  CHECK(status_of({1, 1, 1, 0, 0, 1, 0x10000000, 0, 0}) == wire::status::truncated);
  CHECK(status_of({1, 1, 1, 0, 0, 0, 1, 0xffffffff}) == wire::status::truncated);
}

TEST_CASE("RDMA_ERROR has the bytes of RFC 8166", "[8166-42][8166-45]") {
  byte_string bytes(28);
  CHECK(wire::encode(wire::error_header{9, 2, 5, wire::error_kind::version}, bytes) == 28);
  CHECK(to_words(bytes) == word_string{9, 2, 5, 4, 1, 1, 1});
  wire::header header;
  REQUIRE(wire::decode(from_words({9, 7, 5, 4, 1, 2, 3}), header) == wire::status::ok);
  CHECK((header.low_version == 2 && header.high_version == 3));

  bytes.resize(20);
  CHECK(wire::encode(wire::error_header{9, 1, 5, wire::error_kind::chunk}, bytes) == 20);
  CHECK(to_words(bytes) == word_string{9, 1, 5, 4, 2});
  CHECK(wire::encode(wire::message_header{}, bytes) == 0);
  CHECK(to_words(bytes) == word_string{9, 1, 5, 4, 2});
}

TEST_CASE("whatever decodes from a damaged header encodes to the same bytes") {
  std::mt19937 random(8166); // NOLINT(cert-msc*): seeded, to be repeatable.
  std::size_t decoded = 0;
  for (int round = 0; round < 5000; ++round) {
    word_string words = to_words(header_with_every_list());
    for (int change = 0; change < 2; ++change)
      words[random() % words.size()] = std::uint32_t(random() % 2 == 0 ? random() % 4 : random());
    const byte_string bytes = from_words(words);
    wire::header header;
    if (wire::decode(bytes, header) != wire::status::ok || header.proc == wire::procedure::error)
      continue;
    ++decoded;
    REQUIRE(encode_again(header) ==
            byte_string(bytes.begin(), bytes.begin() + std::ptrdiff_t(header.size)));
  }
  CHECK(decoded > 1000);
}

} // namespace rpcrdma::test
