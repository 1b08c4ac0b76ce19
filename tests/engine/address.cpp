// SPDX-License-Identifier: BSD-3-Clause
#include "support/catch.hpp"

#include <rpcrdma/address.hpp>

namespace rpcrdma::test {

TEST_CASE("ordinary spellings of an address work") {
  const auto [text, expected] = GENERATE(table<const char*, const char*>({
      {"rdma://host", "rdma://host:20049"},
      {"host:7", "rdma://host:7"},
      {"IWARP://192.0.2.1:0", "iwarp://192.0.2.1:0"},
      {"tcp://host", "tcp://host:2049"},
      {"rdma://[2001:db8::1]", "rdma://[2001:db8::1]:20049"},
      {"rdma://[fe80::1%eth0]:65535/", "rdma://[fe80::1%eth0]:65535/"},
      {"rdma://host:/export/a:b", "rdma://host:20049/export/a:b"},
  }));
  CHECK(url(text).to_string() == expected);
}

TEST_CASE("a bad address is refused with its cause") {
  const auto [text, cause] = GENERATE(table<const char*, const char*>({
      {"", "host is missing"},
      {"rdma://:20049", "host is missing"},
      {"nfs://host", "scheme"},
      {"rdma://::1", "brackets"},
      {"rdma://[::1", "] is missing"},
      {"rdma://[::1]7", "port"},
      {"rdma://host:65536", "port"},
      {"rdma://host:-1", "port"},
      {"rdma://host:7x", "port"},
  }));
  std::string what;
  try {
    what = url(text).to_string();
  } catch (const std::system_error& refusal) {
    what = refusal.what();
  }
  CHECK(what.starts_with("bad address"));
  CHECK(what.find(cause) != std::string::npos);
}

TEST_CASE("addresses resolve to endpoints") {
  CHECK(url("127.0.0.1:7").resolve().front().to_string() == "127.0.0.1:7");
  CHECK(url("[::1]").resolve().front().to_string() == "[::1]:20049");
  CHECK(url("[::ffff:127.0.0.1]:7").resolve().front().to_string() == "127.0.0.1:7");
}

} // namespace rpcrdma::test
