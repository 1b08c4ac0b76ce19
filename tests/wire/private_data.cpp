// SPDX-License-Identifier: BSD-3-Clause
#include "support/capture.hpp"
#include "support/catch.hpp"
#include "support/words.hpp"

#include <rpcrdma/wire.hpp>

namespace rpcrdma::test {

TEST_CASE("private data has the bytes of RFC 8797", "[8797-01][8797-03]") {
  CHECK(to_words(wire::encode(wire::private_data{true, 4096, 262144})) ==
        word_string{0xf6ab0e18, 0x010103ff});
  CHECK(to_words(wire::encode(wire::private_data{})) == word_string{0xf6ab0e18, 0x01000000});
  CHECK(wire::find_private_data(from_words({0xf6ab0e18, 0x01fe0007})) ==
        wire::private_data{false, 1024, 8192});
}

TEST_CASE("private data is found at any offset, but only whole", "[8797-09]") {
  const byte_string valid = from_words({0xf6ab0e18, 0x01010303});
  for (std::size_t offset = 0; offset < 9; ++offset)
    CHECK(wire::find_private_data(join(patterned(offset), valid)) ==
          wire::private_data{true, 4096, 4096});
  CHECK_FALSE(wire::find_private_data(std::span(valid).first(7)));
  CHECK_FALSE(wire::find_private_data(from_words({0xf6ab0e18, 0x02010303})));
  CHECK(wire::find_private_data(join(from_words({0xf6ab0e18, 0x02000000}), valid)));
}

TEST_CASE("Linux's private data decodes") {
  REQUIRE(linux_capture().size() == 2);
  for (const captured_connection& each : linux_capture()) {
    CHECK(wire::find_private_data(each.client_private_data) ==
          wire::private_data{true, 4096, 4096});
    CHECK(wire::find_private_data(each.server_private_data) ==
          wire::private_data{false, 4096, 4096});
  }
}

} // namespace rpcrdma::test
