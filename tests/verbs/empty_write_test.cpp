// SPDX-License-Identifier: BSD-3-Clause
// A TCP socket plays a siw listener that has overlooked the client's first FPDU.

#include "support/catch.hpp"
#include "support/words.hpp"

#include "posix/descriptor.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <cstdlib>

namespace rpcrdma::test {

TEST_CASE("a client on siw sends empty Writes to a silent server", "[.lab][empty-write]") {
  const char* host = std::getenv("SIW_ADDR");
  REQUIRE(host != nullptr);
  const url address(std::string(host) + ":21020");
  const endpoint local = address.resolve().front();
  const posix::descriptor door(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  REQUIRE(::bind(door.get(), local.data(), local.size()) == 0);
  REQUIRE(::listen(door.get(), 1) == 0);

  context memory;
  engine driver(memory);
  const client caller(driver, address);
  posix::descriptor peer;
  const auto receive = [&](std::size_t size) {
    byte_string got(size);
    for (int tries = 0; tries < 1000; ++tries, driver.run_for(std::chrono::milliseconds(10))) {
      if (!peer)
        peer = posix::descriptor(::accept4(door.get(), nullptr, nullptr, SOCK_NONBLOCK));
      if (::recv(peer.get(), got.data(), size, MSG_PEEK) == std::ssize(got))
        break;
    }
    REQUIRE(::recv(peer.get(), got.data(), size, 0) == std::ssize(got));
    return to_words(got);
  };

  receive(receive(20).back() & 0xffffU); // The MPA Request, and its private data.
  // "MPA ID Rep Frame", revision 2, and the two depths: RFC 6581.
  const byte_string answer =
      from_words({0x4d504120, 0x49442052, 0x65702046, 0x72616d65, 0x10020004, 0x00200020});
  REQUIRE(::send(peer.get(), answer.data(), answer.size(), 0) == std::ssize(answer));
  // A ULPDU of 14 bytes is a tagged header alone: the last segment of a Write.
  for (int count = 0; count < 2; ++count)
    CHECK(receive(20).front() == 0x000ec140);
  CHECK(caller.connection().is_open());
}

} // namespace rpcrdma::test
