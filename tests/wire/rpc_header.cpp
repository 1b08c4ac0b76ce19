// SPDX-License-Identifier: BSD-3-Clause
#include "support/catch.hpp"
#include "support/words.hpp"

#include <rpcrdma/wire.hpp>

namespace rpcrdma::test {
namespace {

template <class Header> void check_both_ways(const Header& fields, const word_string& expected) {
  byte_string bytes(wire::encoded_size(fields), std::byte{0xff});
  wire::encode(fields, bytes);
  CHECK(to_words(bytes) == expected);

  Header decoded;
  REQUIRE(wire::decode(bytes, decoded) == wire::status::ok);
  byte_string again(bytes.size());
  wire::encode(decoded, again);
  CHECK(again == bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK(wire::decode(std::span(bytes).first(size), decoded) == wire::status::truncated);
}

} // namespace

TEST_CASE("a call header has the bytes of RFC 5531", "[5531-01][5531-06][5531-07]") {
  check_both_ways(wire::call_header{5, 100003, 3, 6}, {5, 0, 2, 100003, 3, 6, 0, 0, 0, 0});
  // Stamp, host "ab", uid, gid, one group; and a verifier that needs round-up.
  const word_string sys{9, 2, 0x61620000, 1000, 100, 1, 27};
  const byte_string body = from_words(sys);
  check_both_ways(
      wire::call_header{
          5, 1, 1, 1, {wire::auth_flavor::sys, body}, {{}, std::span(body).subspan(8, 1)}},
      join(word_string{5, 0, 2, 1, 1, 1, 1, 28}, sys, word_string{0, 1, 0x61000000}));
}

TEST_CASE("a reply header has the bytes of RFC 5531", "[5531-03][5531-04]") {
  using wire::accept_status;
  using wire::reject_status;
  std::uint32_t number = 0;
  for (const accept_status each :
       {accept_status::success, accept_status::program_unavailable, accept_status::program_mismatch,
        accept_status::procedure_unavailable, accept_status::garbage_arguments,
        accept_status::system_error}) {
    CHECK(static_cast<std::uint32_t>(each) == number);
    const word_string range = number == 2 ? word_string{3, 4} : word_string{};
    check_both_ways(wire::reply_header{.xid = 5, .accepted = each, .low = 3, .high = 4},
                    join(word_string{5, 1, 0, 0, 0, number++}, range));
  }
  check_both_ways(
      wire::reply_header{.xid = 5, .denied = reject_status::rpc_mismatch, .low = 2, .high = 2},
      {5, 1, 1, 0, 2, 2});
  check_both_ways(
      wire::reply_header{.xid = 5, .denied = reject_status::auth_error, .auth_status = 7},
      {5, 1, 1, 1, 7});
}

TEST_CASE("an auth body has at most 400 bytes", "[5531-05]") {
  wire::call_header header;
  const auto call_with = [](std::uint32_t length) {
    return from_words(join(word_string{5, 0, 2, 1, 1, 1, 1, length}, word_string(103)));
  };
  CHECK(wire::decode(call_with(400), header) == wire::status::ok);
  CHECK(wire::decode(call_with(401), header) == wire::status::bad_auth);
  CHECK(wire::decode(call_with(0xffffffff), header) == wire::status::bad_auth);

  const byte_string body(404);
  byte_string out(1024);
  CHECK(wire::encode(wire::call_header{.credential = {{}, body}}, out) == 0);
  CHECK(wire::encode(wire::call_header{.verifier = {{}, body}}, out) == 0);
  CHECK(wire::encode(wire::reply_header{.verifier = {{}, body}}, out) == 0);
}

TEST_CASE("only plain RPCSEC_GSS data allows placement", "[8166-57][8166-60]") {
  const auto allows = [](const word_string& credential) {
    const byte_string body = from_words(credential);
    return wire::allows_placement({.credential = {wire::auth_flavor::gss, body}});
  };
  CHECK(allows({1, 0, 9, 1, 0}));
  CHECK_FALSE(allows({1, 0, 9, 2, 0}));
  CHECK_FALSE(allows({1, 0, 9, 3, 0}));
  CHECK_FALSE(allows({1, 1, 9, 1, 0}));
  CHECK_FALSE(allows({1, 0}));
}

} // namespace rpcrdma::test
