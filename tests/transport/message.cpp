// SPDX-License-Identifier: BSD-3-Clause
#include "support/catch.hpp"
#include "transport/echo_protocol.hpp"

#include <random>

namespace rpcrdma::test {

TEST_CASE("a message reads as one stream, however it was put together") {
  context pool;
  std::mt19937 random(GENERATE(1U, 2U, 3U)); // NOLINT(cert-msc*): seeded, to be repeatable.
  const byte_string lender = patterned(3000);
  message built;
  byte_string expected;
  for (int step = 0; step < 60; ++step) {
    const auto piece = std::span(lender).subspan(random() % 1000, random() % 300);
    if (const auto kind = random() % 3; kind == 0) {
      built.append(piece);
    } else if (kind == 1) {
      built.lend(piece);
    } else {
      const buffer block = pool.allocate(piece.size());
      std::ranges::copy(piece, block.data());
      built.append(block);
    }
    expected = join(std::move(expected), piece);
  }
  built.append(built, 5, 999);
  expected = join(expected, std::span(expected).subspan(5, 999));

  const message copy = built;
  built = {};
  CHECK(flat(copy) == expected);
  reader in(copy);
  word_string words;
  while (in.remaining() >= 4)
    words.push_back(in.u32());
  CHECK(words == to_words(expected));
  CHECK(in.ok());
  CHECK(in.u64() == 0);
  CHECK_FALSE(in.ok());
}

TEST_CASE("a placeable item is shared, with its length word and round-up") {
  byte_string payload = patterned(5);
  message built;
  built.append_placeable(buffer::lend(payload));
  CHECK(flat(built) == xdr_opaque(payload));
  CHECK(built.part(1).data() == payload.data());
}

TEST_CASE("marks and ranges are checked") {
  message built = message_of(patterned(42));
  CHECK_THROWS_AS(built.mark(40, 2), std::out_of_range);
  CHECK_THROWS_AS(built.mark(6, 4), exception);
  built.mark(8, 5);
  CHECK_THROWS_AS(built.mark(12, 4), exception);
  CHECK_THROWS_AS(message().append(built, 40, 3), std::out_of_range);
  CHECK_THROWS_AS(built.part(1), std::out_of_range);
  CHECK_FALSE(reader(built, 43).ok());
}

} // namespace rpcrdma::test
