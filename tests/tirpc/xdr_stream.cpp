// SPDX-License-Identifier: BSD-3-Clause
// The XDR streams over a message. libtirpc's own memory stream says what is right.

#include "tirpc/xdr_stream.hpp"

#include "support/catch.hpp"

#include <rpcrdma/context.hpp>

#include <nfs3.h>

#include <random>

namespace rpcrdma::tirpc {

TEST_CASE("xdr stream: a decoded name is not cut short at a NUL") {
  using namespace std::string_view_literals;
  // The arguments of RENAME (RFC 1813, section 3.3.14): two pairs of a handle and a name.
  constexpr auto arguments = "\0\0\0\1F\0\0\0"
                             "\0\0\0\3a\0b\0"
                             "\0\0\0\1T\0\0\0"
                             "\0\0\0\5kept\0\0\0\0"sv;
  message call;
  call.append(std::as_bytes(std::span(arguments)));
  xdr_decoder decoder{reader(call)};
  RENAME3args rename{};
  REQUIRE(xdr_RENAME3args(decoder.stream(), &rename));
  CHECK((decoder.whole(rename.from.name) == "a\0b"sv));
  CHECK((decoder.whole(rename.to.name) == "kept\0"sv));
  CHECK(free_decoded(xdr_routine(xdr_RENAME3args), &rename));
}

TEST_CASE("xdr stream: a length past the end fails, and touches no memory") {
  message call;
  call.append_u64(0x1111111122222222);
  xdr_decoder decoder{reader(call, 4)};
  std::string text(8, '?');
  CHECK_FALSE(XDR_GETBYTES(decoder.stream(), text.data(), 8));
  CHECK_FALSE(decoder.ok());
  CHECK(text == "????????");

  CHECK_FALSE(XDR_SETPOS(decoder.stream(), 0));
  CHECK_FALSE(XDR_SETPOS(decoder.stream(), 9));
  REQUIRE(XDR_SETPOS(decoder.stream(), 4));
  CHECK(decoder.u32() == 0x22222222);
}

TEST_CASE("xdr stream: writes and seeks give the bytes of libtirpc's memory stream") {
  std::mt19937 random(GENERATE(range(0U, 20U)));
  context pool;
  message output;
  output.append_u32(0);
  xdr_encoder encoder(output, [&](std::size_t size) { return pool.try_allocate(size); });
  CHECK_FALSE(XDR_SETPOS(encoder.stream(), 0)); // That word is not the encoder's.

  std::string expected(std::size_t{256} * 1024, '\0');
  XDR memory{};
  xdrmem_create(&memory, expected.data(), static_cast<u_int>(expected.size()), XDR_ENCODE);
  XDR_SETPOS(&memory, 4);
  for (int step = 0; step < 20; ++step) {
    const bool seeks = random() % 4 == 0;
    const auto target = static_cast<u_int>(4 + (random() % (output.size() / 4) * 4));
    std::string item(random() % 3 == 0 ? 9001 : random() % 10, static_cast<char>('a' + step));
    for (XDR* each : {encoder.stream(), &memory})
      REQUIRE((seeks ? XDR_SETPOS(each, target)
                     : xdr_opaque(each, item.data(), static_cast<u_int>(item.size()))));
  }
  encoder.finish();
  expected.resize(XDR_GETPOS(&memory));
  std::string written(output.size(), '\0');
  output.copy_to(0, std::as_writable_bytes(std::span(written)));
  CHECK((written == expected));
}

} // namespace rpcrdma::tirpc
