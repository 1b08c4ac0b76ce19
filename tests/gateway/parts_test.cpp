// SPDX-License-Identifier: BSD-3-Clause
// The gateway's parts that need no process.

#include "common/network.hpp"
#include "gateway/call_budget.hpp"
#include "gateway/proxy_header.hpp"
#include "gateway/rig.hpp"
#include "support/catch.hpp"
#include "wire/record_marking.hpp"

#include <algorithm>
#include <random>
#include <vector>

namespace rpcrdma::test {
namespace {

using parser_event = wire::record_parser::event;

struct parsed {
  std::vector<std::string> records;
  parser_event last = parser_event::need_bytes;
};

/// Feeds a stream in pieces of random length, as a socket would: to the window first.
parsed parse_stream(const std::string& stream, std::size_t limit, std::size_t room, unsigned seed) {
  std::mt19937 random(seed);
  wire::record_parser parser(limit);
  parsed out;
  std::string memory;
  for (auto rest = std::as_bytes(std::span(stream));
       !rest.empty() && out.last == parser_event::need_bytes;) {
    auto piece = rest.first(std::min<std::size_t>(rest.size(), 1 + (random() % 40)));
    rest = rest.subspan(piece.size());
    const std::size_t direct = std::min(parser.window().size(), piece.size());
    std::copy_n(piece.begin(), direct, parser.window().begin());
    parser.filled(direct);
    piece = piece.subspan(direct);

    for (;;) {
      out.last = parser.consume(piece);
      if (out.last == parser_event::head) {
        memory.assign(std::min(room, parser.head().size.value_or(limit)), '?');
        parser.accept(std::as_writable_bytes(std::span(memory)));
      } else if (out.last == parser_event::record) {
        out.records.push_back(memory.substr(0, parser.size()));
      } else {
        break;
      }
    }
  }
  return out;
}

endpoint at(const std::string& authority) { return url("tcp://" + authority).resolve().front(); }

} // namespace

TEST_CASE("records survive any fragments and any reads") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const std::size_t room = seed % 3 == 0 ? random() % 30 : 200;
    std::vector<std::string> expected;
    std::string stream;
    for (std::size_t xid = 0; xid < 8; ++xid) {
      const std::string record = words({xid, xid % 2}) + noise(random() % 193);
      expected.push_back(record.substr(0, room));
      if (random() % 4 == 0) // Empty fragments are legal, first and last.
        stream += words({0, record.size()}) + record + words({0x8000'0000});
      else
        stream += framed(record, 1 + (random() % 250));
    }
    CAPTURE(seed);
    const parsed got = parse_stream(stream, 200, room, seed);
    REQUIRE(got.last == parser_event::need_bytes);
    REQUIRE(got.records == expected);
  }
}

TEST_CASE("a stream that cannot be RPC is found out at once") {
  const auto verdict = [](const std::string& stream) {
    return parse_stream(stream, 100, 100, 1).last;
  };
  CHECK(verdict(words({0x8000'0064})) == parser_event::need_bytes);
  CHECK(verdict(words({0x8000'0065})) == parser_event::too_long);
  CHECK(verdict(words({0xffff'ffff})) == parser_event::too_long);
  CHECK(verdict(words({8, 1, 0, 93})) == parser_event::too_long);
  CHECK(verdict("GET / HTTP/1.1\r\n") == parser_event::too_long);
  CHECK(verdict(words({0x8000'0000})) == parser_event::not_rpc);
  CHECK(verdict(words({0x8000'0004, 1})) == parser_event::not_rpc);
  CHECK(verdict(words({0x8000'0020, 1, 2})) == parser_event::not_rpc);
}

TEST_CASE("a range holds its own addresses and no others") {
  const auto holds = [](const char* range, const char* host) {
    return cli::network(range).contains(at(host));
  };
  CHECK(holds("192.0.2.0/25", "192.0.2.127"));
  CHECK_FALSE(holds("192.0.2.0/25", "192.0.2.128"));
  CHECK(holds("192.0.2.77/24", "192.0.2.1"));
  CHECK(holds("192.0.2.7", "192.0.2.7"));
  CHECK_FALSE(holds("192.0.2.7", "192.0.2.6"));
  CHECK(holds("0.0.0.0/0", "198.51.100.1"));
  CHECK_FALSE(holds("0.0.0.0/0", "[2001:db8::1]"));
  CHECK_FALSE(holds("::/0", "192.0.2.1"));
  CHECK(holds("2001:db8::/33", "[2001:db8:7fff::1]"));
  CHECK_FALSE(holds("2001:db8::/33", "[2001:db8:8000::1]"));
  CHECK(holds("[2001:db8::1]", "[2001:db8::1]"));
  CHECK(holds("192.0.2.0/24", "[::ffff:192.0.2.9]"));
  CHECK(holds("::ffff:192.0.2.0/120", "192.0.2.9"));
  CHECK_FALSE(holds("::ffff:192.0.2.0/120", "198.51.100.9"));

  for (const char* bad : {"", "/8", "192.0.2", "192.0.2.0/", "192.0.2.0/33", "192.0.2.0/-1",
                          "192.0.2.0/8x", "::/129", "::ffff:192.0.2.0/24", "localhost"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(cli::network(bad), exception);
  }
}

TEST_CASE("only loopback addresses count as loopback") {
  for (const char* host : {"127.0.0.1", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]"})
    CHECK(cli::is_loopback(at(host)));
  for (const char* host : {"0.0.0.0", "[::]", "192.0.2.1", "[2001:db8::1]"})
    CHECK_FALSE(cli::is_loopback(at(host)));
}

TEST_CASE("the PROXY header is laid out as version 2 has it") {
  const auto header = [](const char* client, const char* listener) {
    const auto bytes = gateway::proxy_header(at(client), 258, at(listener));
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const std::string signature = words({0x0d0a0d0a, 0x000d0a51, 0x5549540a});
  CHECK(header("192.0.2.9:5", "192.0.2.1:20049") ==
        signature + words({0x2111000c, 0xc0000209, 0xc0000201, 0x01024e51}));
  CHECK(header("[2001:db8::9]:5", "[2001:db8::1]:20049") ==
        signature + words({0x21210024, 0x20010db8, 0, 0, 9, 0x20010db8, 0, 0, 1, 0x01024e51}));
}

TEST_CASE("the budget for calls is shared out in order of asking") {
  using lease = gateway::call_budget::lease;
  gateway::call_budget budget(100);
  lease large;
  lease small;
  lease first = budget.take(60, {});
  REQUIRE(first);
  CHECK_FALSE(budget.take(150, [&](lease granted) { large = std::move(granted); }));
  CHECK_FALSE(budget.take(10, [&](lease granted) { small = std::move(granted); }));
  first.reset();
  CHECK(large);
  CHECK_FALSE(small);
  lease(std::move(large)).reset();
  CHECK(small);
}

} // namespace rpcrdma::test
