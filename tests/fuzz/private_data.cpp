// SPDX-License-Identifier: BSD-3-Clause

// Private data, against a search that is written from RFC 8797, sections 4 and 5.2.

#include "fuzz/fuzzer.hpp"
#include "support/capture.hpp"

#include <rpcrdma/wire.hpp>

namespace rpcrdma::fuzz {

void fuzz_private_data(input in) {
  const byte_view bytes = in.rest();
  const byte_string start = join(from_words({0xf6ab0e18}), byte_string{std::byte{1}});
  const byte_view from(std::ranges::search(bytes, start).begin(), bytes.end());
  const std::optional<wire::private_data> found = wire::find_private_data(bytes);
  require(found.has_value() == (from.size() >= 8), "private data was missed, or made up");
  if (!found)
    return;

  const auto octet = [&](std::size_t index) { return std::to_integer<std::size_t>(from[index]); };
  require(*found ==
              wire::private_data{octet(5) % 2 == 1, (octet(6) + 1) * 1024, (octet(7) + 1) * 1024},
          "a field of the private data is wrong");
  require(wire::find_private_data(wire::encode(*found)) == found,
          "private data changed in a round trip");
}

seed_list private_data_seeds() {
  seed_list seeds;
  for (const test::captured_connection& each : test::linux_capture()) {
    seeds.push_back(each.client_private_data);
    seeds.push_back(each.server_private_data);
  }
  return seeds;
}

} // namespace rpcrdma::fuzz
