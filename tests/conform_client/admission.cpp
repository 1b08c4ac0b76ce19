// SPDX-License-Identifier: BSD-3-Clause
// Who may connect to `rpcrdma conform client`. Every peer that a test can be is this host, so the
// rule and the listeners that apply it are tested apart.

#include "conform/client/admission.hpp"

#include "common/nfs/mount_server.hpp"
#include "conform/harness.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <rpcrdma/client.hpp>

#include <future>

namespace rpcrdma::conform::client_mode {

TEST_CASE("another host is admitted only by --allow") {
  const auto peer = [](const char* address) { return url(address).resolve().front(); };
  const admission by_default({});
  CHECK(by_default.admits(peer("127.0.0.5")));
  CHECK_FALSE(by_default.admits(peer("203.0.113.77")));
  CHECK_FALSE(by_default.admits(peer("[2001:db8::77]")));

  const admission widened({"203.0.113.64/26"});
  CHECK(widened.admits(peer("127.0.0.5")));
  CHECK(widened.admits(peer("203.0.113.77")));
  CHECK_FALSE(widened.admits(peer("203.0.113.7")));
}

TEST_CASE("the listener turns a peer away by its own address, also behind --pcap") {
  const test::temporary_directory folder;
  harness tester({.timeout = 20, .pcap = GENERATE(false, true) ? folder / "pcap" : std::string()});
  const url address = tester.listen(
      "iwarp://127.0.0.1:0", [](const endpoint& peer) { return peer.host() == "127.0.0.2"; });
  error refusal;
  const client stranger(tester.engine(), address,
                        {.transport = {.source = "127.0.0.3"},
                         .reconnect_attempts = 0,
                         .on_close = [&](const connection&, const error& why) { refusal = why; }});
  tester.wait([&] { return refusal || tester.has_connect_request(); });
  CHECK(refusal == errc::refused);
  CHECK_FALSE(tester.has_connect_request());

  const client allowed(tester.engine(), address, {.transport = {.source = "127.0.0.2"}});
  CHECK(tester.wait([&] { return tester.has_connect_request(); }));
}

TEST_CASE("MOUNT gives a handle only to a peer that is admitted") {
  const url host("iwarp://127.0.0.1");
  bool is_admitted = false;
  nfs3::mount_server mounts({"/export", [&](const endpoint&) { return is_admitted; },
                             [](std::string_view path, const request&) {
                               return nfs3::mount_answer{.root = std::string(path)};
                             }},
                            host.resolve(), 0);
  const std::uint16_t port = mounts.addresses().front().port;
  const auto mount = [&] {
    auto handle =
        std::async(std::launch::async, [&] { return nfs3::mount_export(host, "/export", port); });
    while (handle.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
      mounts.engine().poll();
    return handle.get();
  };
  CHECK_THROWS_WITH(mount(), Catch::Contains("refuse this address"));
  is_admitted = true;
  CHECK(mount() == "/export");
}

} // namespace rpcrdma::conform::client_mode
