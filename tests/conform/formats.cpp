// SPDX-License-Identifier: BSD-3-Clause

// What the reporters write, and that a peer's bytes stay text in it.

#include "conform/formats.hpp"
#include "conform/message.hpp"
#include "support/catch.hpp"
#include "support/words.hpp"

#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <random>
#include <sstream>

namespace rpcrdma::test {
namespace {

bool is_plain_ascii(const std::string& text) {
  return std::ranges::all_of(
      text, [](char each) { return each == '\n' || (each >= ' ' && each <= '~'); });
}

} // namespace

TEST_CASE("a peer's bytes stay text in the terminal, the JSON and the XML") {
  using namespace std::string_literals;
  const std::string hostile =
      "\x1b[2J\0\r\nok    forged\xff\xc2\x9b\xef\xbf\xbf]]></failure><x a=\"&"s;
  const std::string escaped =
      R"(\x1b[2J\x00\x0d\x0aok    forged\xff\xc2\x9b\xef\xbf\xbf]]></failure><x a="&)";
  const conform::case_info info{"1.a.b", "RFC 1 2", conform::level::should, {"1-01"}, "A rule"};
  const conform::run_record run{
      .mode = "server",
      .peer = hostile,
      .cases = {{info, false, {{conform::verdict::failed, hostile, hostile, "", {hostile}}}},
                {info, false, {{.verdict = conform::verdict::skipped, .reason = hostile}}},
                {info, false, {{.reason = hostile}}},
                {info, true, {{conform::verdict::failed, "this", "that"}}}},
      .stopped = hostile};

  std::string terminal = summary_as_text(run);
  for (const conform::case_record& each : run.cases)
    terminal += case_as_text(each);
  CHECK(is_plain_ascii(terminal));
  CHECK_THAT(terminal, Catch::Contains("actual    " + escaped) &&
                           Catch::Contains("A rule (RFC 1 2, SHOULD)") &&
                           Catch::Contains("1 passed, 2 failed (1 as expected), 1 skipped"));

  CHECK(is_plain_ascii(run_as_json(run)));
  const auto parsed = nlohmann::json::parse(run_as_json(run));
  CHECK(parsed["cases"][0]["actual"] == escaped);
  CHECK(parsed["cases"][0]["messages"][0] == escaped);
  CHECK(parsed["cases"][1]["reason"] == escaped);
  CHECK(parsed["stopped"] == escaped);

  CHECK(is_plain_ascii(run_as_junit(run)));
  std::istringstream xml(run_as_junit(run));
  boost::property_tree::ptree tree;
  read_xml(xml, tree);
  const boost::property_tree::ptree& suite = tree.get_child("testsuites.testsuite");
  CHECK_THAT(suite.get<std::string>("testcase.failure"), Catch::Contains(escaped));
  CHECK(suite.count("testcase") == 5);
  CHECK(suite.get<std::string>("<xmlattr>.hostname") == escaped);
  CHECK(suite.get<int>("<xmlattr>.failures") == 1);
  CHECK(suite.get<int>("<xmlattr>.skipped") == 2);
  CHECK(suite.get<int>("<xmlattr>.errors") == 1);
}

TEST_CASE("a message is encoded as RFC 8166 lays it out, and shown field by field") {
  const byte_string send = from_words({7, 1,  32,   0,                  // The fixed fields.
                                       1, 40, 0xa1, 5,      0, 0x10, 0, // The Read list.
                                       1, 1,  0xb2, 64,     1, 0,    0, // The Write list.
                                       1, 0,                            // An empty Reply chunk.
                                       7, 0,  2,    100003, 3, 6,    0, 0, 0, 0, 0xdeadbeef});
  CHECK(conform::encode(conform::decode(send).value()) == send);
  CHECK(conform::describe(send) ==
        "RDMA_MSG xid 0x00000007, version 1, credits 32, 124 bytes\n"
        "  Read chunk at 40: [0xa1:5@0x10]\n"
        "  Write chunk: [0xb2:64@0x100000000]\n"
        "  Reply chunk: []\n"
        "  RPC call xid 0x00000007, program 100003, version 3, procedure 6, flavor 0; "
        "then 4 bytes: deadbeef");
  CHECK(conform::describe(from_words({7, 9, 1, 4, 1, 1, 2})) ==
        "RDMA_ERROR xid 0x00000007, version 9, credits 1, 28 bytes: ERR_VERS 1 to 2");

  std::mt19937 random(6);
  for (int round = 0; round < 2000; ++round) {
    byte_string damaged = send;
    damaged[random() % damaged.size()] = static_cast<std::byte>(random());
    damaged.resize(random() % (damaged.size() + 1));
    REQUIRE(is_plain_ascii(conform::describe(damaged)));
  }
}

} // namespace rpcrdma::test
