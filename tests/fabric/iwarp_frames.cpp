// SPDX-License-Identifier: BSD-3-Clause
// The receiver and the transmitter, stepped by hand with no socket.

#include "iwarp_bytes.hpp"

#include "fabric/iwarp/receiver.hpp"

#include <cstring>
#include <random>

namespace rpcrdma::test {
namespace {

namespace iwarp = fabric::iwarp;
using iwarp::fault;

/// One end of a stream with CRCs, a readable and a writable key, and a Read under way.
struct bare_stream final : iwarp::receiver_events, fabric::completion {
  static constexpr std::size_t receive_size = 64;
  static constexpr wire::remote_key sink_stag{1};

  explicit bare_stream(std::size_t writable_size = 16) : writable(writable_size) {
    in.use_crc(true);
    out.use_crc(true);
    reads.set_depth(1);
    reads.post(sink, {wire::remote_key{5}, 10, 0x600}, this);
    read_request = drain();
  }

  /// Hands the bytes over, at most `step` at a time.
  void feed(std::span<const std::byte> data, std::size_t step = SIZE_MAX) {
    static std::array<std::byte, iwarp::receiver::staging_size> staging;
    while (!data.empty() && !refusal && !terminated) {
      std::memset(staging.data(), 0xee, 1024); // Another connection has used it meanwhile.
      const auto to = in.prepare(staging);
      const std::size_t count = std::min({step, data.size(), to.size()});
      const std::size_t direct = std::min(count, to.direct.size());
      std::copy_n(data.data(), direct, to.direct.data());
      std::copy_n(data.data() + direct, count - direct, to.staged.data());
      placed_directly += direct;
      in.commit(to, count);
      data = data.subspan(count);
    }
  }

  /// Takes what is to be sent, at most `step` bytes at a time.
  byte_string drain(std::size_t step = SIZE_MAX) {
    byte_string sent;
    while (!out.idle())
      take(sent, step);
    return sent;
  }

  void take(byte_string& sent, std::size_t limit) {
    std::array<iovec, 5> room{};
    std::size_t count = 0;
    for (const iovec& piece : out.gather(room, SIZE_MAX)) {
      const auto* data = static_cast<const std::byte*>(piece.iov_base);
      const std::size_t size = std::min(piece.iov_len, limit - count);
      sent.insert(sent.end(), data, data + size);
      count += size;
    }
    out.advance(count);
  }

  bool on_invalidate(wire::remote_key key) override { return keys.close(key); }
  void on_send(std::span<const std::byte> message, std::optional<wire::remote_key> key) override {
    const bool aligned = reinterpret_cast<std::uintptr_t>(message.data()) % 4 == 0;
    log += fmt::format("send {}{}{}; ", to_hex(message), key ? " invalidating" : "",
                       aligned ? "" : " misaligned");
  }
  void on_fault(fault cause, std::span<const std::byte> /*offender*/) override { refusal = cause; }
  void on_terminate(fault cause) override { terminated = cause; }
  void on_complete() override { log += "done; "; }

  iwarp::key_table keys{{1, 2, 3}};
  iwarp::transmitter out;
  iwarp::read_queue reads{out};
  iwarp::receiver in{*this, keys, reads, out, receive_size};
  byte_string readable = from_hex("a0a1a2a3a4a5a6");
  byte_string writable;
  byte_string sink = byte_string(10);
  wire::segment source = keys.open(readable, fabric::use::remote_read);
  wire::segment target = keys.open(writable, fabric::use::remote_write);
  byte_string read_request;
  std::string log;
  std::size_t placed_directly = 0;
  std::optional<fault> refusal;
  std::optional<fault> terminated;
};

/// Every opcode, every length of pad, and messages whose segments interleave.
byte_string conversation(const bare_stream& with) {
  const wire::segment& target = with.target;
  return joined({
      framed(tagged_header("c140", {}, 0)),
      framed(send_header(1) + "01"),
      framed(send_header(2, "0143") + "0203"),
      framed(tagged_header("8140", target.handle, target.offset + 1) + "b1b2b3"),
      framed(send_header(2, "4143", 2) + "040506"),
      framed(tagged_header("c140", target.handle, target.offset + 4) + "b4b5b6b7b8"),
      framed(read_request_ulpdu(1, with.source)),
      framed(tagged_header("8142", bare_stream::sink_stag, 0) + "c0c1c2c3"),
      framed(tagged_header("c142", bare_stream::sink_stag, 4) + "c4c5c6c7c8c9"),
      framed(send_header(3, "4145")),
      framed(send_header(4, "4144", 0, target.handle) + "0708090a"),
      framed("4147 00000000 00000002 00000001 00000000 12020000"),
  });
}

void check_conversation(bare_stream& end) {
  static const byte_string response =
      framed(tagged_header("c142", wire::remote_key{0x77}, 0x500) + "a0a1a2a3a4a5a6");
  REQUIRE(end.log == "send 01; send 0203040506; done; send ; send 0708090a invalidating; ");
  REQUIRE(to_hex(end.writable) == "00b1b2b3b4b5b6b7b800000000000000");
  REQUIRE(to_hex(end.sink) == "c0c1c2c3c4c5c6c7c8c9");
  REQUIRE(end.drain() == response);
  REQUIRE((end.terminated == fault::no_receive && !end.refusal));
}

TEST_CASE("frames mean the same wherever TCP cuts them", "[iwarp]") {
  const byte_string stream = conversation(bare_stream());
  for (std::size_t cut = 1; cut <= stream.size(); ++cut) {
    CAPTURE(cut);
    bare_stream once;
    once.feed(std::span(stream).first(cut));
    once.feed(std::span(stream).subspan(cut));
    check_conversation(once);
    bare_stream often;
    often.feed(stream, cut);
    check_conversation(often);
  }
}

TEST_CASE("with CRCs, no damaged byte goes unnoticed", "[iwarp]") {
  const byte_string stream = conversation(bare_stream());
  std::mt19937 random(1); // NOLINT(cert-*): the test is to be repeatable.
  for (std::size_t at = 0; at < stream.size(); ++at) {
    CAPTURE(at);
    byte_string damaged =
        joined({stream, byte_string(1U << 16U)}); // Enough for any length that it may claim.
    damaged[at] ^= static_cast<std::byte>(1U << (random() % 8));
    bare_stream end;
    end.feed(damaged, 1 + random() % 100);
    REQUIRE((end.refusal && !end.terminated));
  }
}

TEST_CASE("a malformed frame is refused with the right Terminate code", "[iwarp]") {
  const bare_stream model;
  const wire::segment source = model.source;
  const wire::segment target = model.target;
  const wire::remote_key unknown{0x1234};
  const auto sink = bare_stream::sink_stag;
  const auto write = [](wire::remote_key key, std::uint64_t offset) {
    return framed(tagged_header("c140", key, offset) + "ffff");
  };
  const auto response = [](wire::remote_key key, std::uint64_t offset, std::size_t size) {
    return framed(tagged_header("c142", key, offset), patterned(size));
  };
  const std::vector<std::pair<byte_string, unsigned>> cases{
      {framed(""), 0x02ff},
      {framed("4143 00000000 00000000 00000001 000000"), 0x02ff},
      {framed("c140 00000000 00000000000000"), 0x02ff},
      {framed(send_header(1, "4243")), 0x1206},
      {framed(tagged_header("c040", {}, 0)), 0x1104},
      {framed(send_header(1, "4183")), 0x0205},
      {framed(send_header(1, "4148")), 0x0206},
      {framed(send_header(1, "4140")), 0x0206},
      {framed(tagged_header("c143", {}, 0)), 0x0206},
      {framed("4143 00000000 00000001 00000001 00000000"), 0x1201},
      {framed(send_header(0)), 0x1203},
      {framed(send_header(2)), 0x1203},
      {framed(send_header(1, "4143", 4)), 0x1204},
      {framed(send_header(1), byte_string(65)), 0x1205},
      {joined({framed(send_header(1, "0143"), byte_string(64)),
               framed(send_header(1, "4143", 64) + "00")}),
       0x1205},
      {framed(send_header(1, "4144", 0, unknown)), 0x0109},
      {framed(send_header(1), {}, false), 0x2002},
      {write(unknown, target.offset), 0x1100},
      {write({}, 0), 0x1100},
      {write(sink, 0), 0x1100},
      {write(source.handle, source.offset), 0x0102},
      {write(target.handle, target.offset - 1), 0x1101},
      {write(target.handle, target.offset + 15), 0x1101},
      {write(target.handle, UINT64_MAX), 0x1101},
      {framed(read_request_ulpdu(2, source)), 0x1203},
      {framed(read_request_ulpdu(1, source) + "00"), 0x02ff},
      {framed(read_request_ulpdu(1, {unknown, 1, source.offset})), 0x0100},
      {framed(read_request_ulpdu(1, {source.handle, UINT32_MAX, source.offset + 1})), 0x0101},
      {framed(read_request_ulpdu(1, target)), 0x0102},
      {response(target.handle, 0, 10), 0x1100},
      {response(sink, 1, 9), 0x1101},
      {response(sink, 0, 11), 0x1101},
      {response(sink, 0, 9), 0x02ff},
      {framed("4147 00000000 00000002 00000001 00000000 1202"), 0x02ff},
      {framed("4147 00000000 00000002 00000001 00000000", byte_string(53)), 0x02ff},
  };
  for (const auto& [frame, code] : cases) {
    for (const std::size_t step : {std::size_t{1}, SIZE_MAX}) {
      INFO(to_hex(frame));
      bare_stream end;
      end.feed(joined({frame, framed(send_header(1))}), step);
      CHECK(static_cast<unsigned>(end.refusal.value_or(fault{})) == code);
      CHECK((end.log.empty() && end.out.idle() && end.writable == byte_string(16) &&
             end.sink == byte_string(10)));
    }
  }
}

TEST_CASE("a Read Response that nobody asked for is refused", "[iwarp]") {
  bare_stream end;
  const byte_string response =
      framed(tagged_header("c142", bare_stream::sink_stag, 0), byte_string(10));
  end.feed(joined({response, response}));
  CHECK(end.log == "done; ");
  CHECK((end.refusal == fault::unexpected_opcode));
}

TEST_CASE("a peer may have as many Reads waiting as it was told, and no more", "[iwarp]") {
  bare_stream end;
  std::uint32_t msn = 0;
  while (!end.refusal && msn < 1000)
    end.feed(framed(read_request_ulpdu(++msn, end.source)));
  CHECK(msn == 129);
  CHECK((end.refusal == fault::too_many_reads));
}

TEST_CASE("the longest ULPDUs are taken, and placed without a copy", "[iwarp]") {
  constexpr std::size_t longest = 65535 - 14;
  const byte_string first = patterned(longest, 1);
  const byte_string second = patterned(longest, 2);
  bare_stream end(2 * longest);
  const wire::segment target = end.target;
  end.feed(joined({framed(tagged_header("8140", target.handle, target.offset), first),
                   framed(tagged_header("c140", target.handle, target.offset + longest), second)}));
  CHECK_FALSE(end.refusal.has_value());
  CHECK(same_bytes(end.writable, joined({first, second})));
  CHECK(end.placed_directly > 2 * longest - 512);
}

TEST_CASE("work leaves as the RFCs lay it out, however little the socket takes", "[iwarp]") {
  constexpr std::size_t full = 64704;
  const wire::remote_key key{0xabcd};
  const byte_string data = patterned(full + 3);
  const byte_string head(data.begin(), data.begin() + full);
  const byte_string tail(data.begin() + full, data.end());
  const byte_string expected = joined({
      framed(send_header(1) + "01"),
      framed(send_header(2, "0144", 0, key), head),
      framed(send_header(2, "4144", full, key), tail),
      framed(tagged_header("8140", key, 0x1'0000'0000), head),
      framed(tagged_header("c140", key, 0x1'0000'0000 + full), tail),
      framed(send_header(3)),
  });
  for (const std::size_t step : {std::size_t{7}, std::size_t{5000}, SIZE_MAX}) {
    bare_stream end;
    CHECK(end.read_request == framed("4141 00000000 00000001 00000001 00000000 00000001 "
                                     "0000000000000000 0000000a 00000005 0000000000000600"));
    byte_string sent;
    *end.out.send(1, std::nullopt, nullptr) = std::byte{1};
    end.take(sent, step);
    std::ranges::copy(data, end.out.send(data.size(), key, nullptr));
    end.out.write(data, key, 0x1'0000'0000, &end);
    end.take(sent, step);
    std::ignore = end.out.send(0, std::nullopt, nullptr);
    CHECK(end.out.take_finished() == nullptr);
    CHECK(same_bytes(joined({sent, end.drain(step)}), expected));
    CHECK(end.out.take_finished() == &end);
    CHECK(end.out.waiting_sends() == 0);
  }
}

TEST_CASE("with CRCs, no TCP segment ends inside a trailer", "[iwarp]") {
  const std::size_t mss = GENERATE(1448U, 1231U, 65483U);
  const byte_string data(200'000);
  iwarp::transmitter out;
  out.use_crc(true);
  out.set_mss(mss);
  // Each pair brings the second Write's trailer a little further across the end of a segment.
  for (std::size_t first = mss - 80; first < mss - 20; ++first) {
    for (std::size_t second = 0; second < 4; ++second) {
      for (const std::size_t size : {first, second, 2 * mss})
        out.write(std::span(data).first(size), wire::remote_key{1}, 0, nullptr);
      while (!out.idle()) {
        std::array<iovec, 64> room{};
        byte_string batch;
        for (const iovec& piece : out.gather(room, SIZE_MAX)) {
          const auto* bytes = static_cast<const std::byte*>(piece.iov_base);
          batch.insert(batch.end(), bytes, bytes + piece.iov_len);
        }
        out.advance(batch.size());
        for (std::size_t at = 0; at < batch.size();) {
          const std::size_t trailer = at + 2 + (wire::load32(&batch[at]) >> 16U);
          at = wire::padded(trailer) + 4;
          REQUIRE(trailer / mss == (at - 1) / mss);
        }
      }
    }
  }
}

} // namespace
} // namespace rpcrdma::test
