// SPDX-License-Identifier: BSD-3-Clause
// How an iWARP connection starts: the listener, and the MPA handshake.

#include "plain_socket.hpp"

#include "fabric/iwarp/tcp_listener.hpp"

#include <netinet/in.h>
#include <sys/resource.h>

#include <fstream>

namespace rpcrdma::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("the responder is silent until the first FPDU", "[iwarp]") {
  accepted_socket link;
  CHECK(link.reply == mpa_reply("10 02 0004 0080 0080"));
  link.ours.send(from_hex("aa"));
  link.peer.expect_silence();
  link.peer.say(unchecked(send_header(1) + "bb"));
  link.peer.expect(unchecked(send_header(1) + "aa"));
  CHECK(link.ours.received.size() == 1);
}

TEST_CASE("an empty Send that means ready-to-receive is not delivered", "[iwarp]") {
  accepted_socket link("10 02 0004 c001 0001");
  link.peer.say(joined({unchecked(send_header(1)), unchecked(send_header(2) + "bb")}));
  REQUIRE(link.bed.run_until([&] { return !link.ours.received.empty(); }));
  CHECK(to_hex(link.ours.received.front().bytes) == "bb");
}

TEST_CASE("a revision 1 Request may come a byte at a time, and turn CRCs on", "[iwarp]") {
  testbed bed({});
  raw_listener door(bed);
  plain_socket peer(bed, door.port());
  for (const std::byte& each : mpa_request("40 01 0002 abcd")) {
    peer.say({&each, 1});
    bed.server.engine.poll();
  }
  raw_peer ours;
  door.accept(ours);
  CHECK(to_hex(ours.peer_private_data) == "abcd");
  peer.expect(mpa_reply("40 01 0000"));
  peer.say(unchecked(send_header(1)));
  peer.expect(framed("4147 00000000 00000002 00000001 00000000 20020000"));
  peer.expect_end();
  CHECK(ours.failure.code() == errc::protocol_violation);
  CHECK(mentions(ours.failure, "wrong CRC"));
}

TEST_CASE("a Request that we cannot serve is turned away", "[iwarp]") {
  const auto [request, answer] = GENERATE(table<byte_string, byte_string>({
      {mpa_request("80 01 0000"), mpa_reply("20 01 0000")},
      {mpa_request("00 03 0000"), mpa_reply("20 02 0000")},
      {mpa_request("00 01 0201"), {}},
      {from_hex("80000028"), {}},
  }));
  testbed bed({});
  const raw_listener door(bed);
  plain_socket peer(bed, door.port());
  peer.say(request);
  peer.expect(answer);
  peer.expect_end();
  CHECK(door.requests.empty());
  CHECK(bed.server.context.count("connections_refused") == 1);
}

TEST_CASE("a Reply that we cannot take fails the connect with its cause", "[iwarp]") {
  const auto [reply, code, text] = GENERATE(table<byte_string, errc, std::string>({
      {mpa_reply("30 02 0000"), errc::refused, "rejected"},
      {mpa_reply("80 01 0000"), errc::unsupported, "markers"},
      {mpa_reply("10 02 0004 0080 0081"), errc::protocol_violation, "2/0/6"},
      {mpa_reply("10 02 0004 c080 0000"), errc::protocol_violation, "2/0/7"},
      {from_text("SSH-2.0"), errc::protocol_violation, "does not speak iWARP"},
  }));
  testbed bed({});
  raw_peer ours;
  plain_socket peer(bed, ours);
  peer.say(reply);
  await_failure(bed, ours);
  CHECK(ours.failure.code() == code);
  CHECK(mentions(ours.failure, text));
  CHECK_FALSE(ours.established);
}

TEST_CASE("the initiator prods a responder that may have missed its first FPDU", "[iwarp]") {
  testbed bed({});
  raw_peer ours;
  plain_socket peer(bed, ours);
  peer.say(mpa_reply("10 02 0004 8080 8000"));
  const byte_string empty_write = unchecked(tagged_header("c140", wire::remote_key{1}, 0));
  peer.expect(empty_write); // Ready to receive.
  peer.expect(empty_write);
  peer.say(unchecked(send_header(1)));
  CHECK(bed.run_until([&] { return bed.client.loop().next_timer() == detail::never; }, 1s));
}

TEST_CASE("a connection comes from the source address, with the type of service", "[iwarp]") {
  const auto sockets_with_tos = [] {
    int count = 0;
    for (int fd = 0; fd < 100; ++fd) {
      int tos = 0;
      socklen_t size = sizeof tos;
      count += ::getsockopt(fd, IPPROTO_IP, IP_TOS, &tos, &size) == 0 && tos == 0x68 ? 1 : 0;
    }
    return count;
  };
  testbed bed({});
  raw_connection link(bed, {.tos = 0x68, .source = loopback(0, "127.0.0.2")});
  CHECK(link.server.pair->properties().peer.host() == "127.0.0.2");
  CHECK(sockets_with_tos() == 2);

  raw_peer mismatched;
  start_connect(bed, mismatched, link.server.pair->properties().local.port(),
                {.source = loopback(0, "[::1]")});
  await_failure(bed, mismatched);
  CHECK(mismatched.failure.code() == errc::bad_address);
}

TEST_CASE("a port in use is reported with the process that holds it", "[iwarp]") {
  const std::string host = GENERATE("127.0.0.1", "[::1]");
  const posix::descriptor holder = sockets::listen_on(scheme::iwarp, loopback(0, host), {});
  std::string name; // Under an emulator, that is the emulator's.
  std::ifstream("/proc/self/comm") >> name;
  CHECK_THROWS_WITH(sockets::listen_on(scheme::iwarp, sockets::local_address(holder), {}),
                    fmt::format("cannot listen on iwarp://{0}:{1}: port {1} in use: process {2} "
                                "(\"{3}\") holds it; stop that, or choose another port",
                                host, sockets::local_address(holder).port(), ::getpid(), name));
}

TEST_CASE("a handshake has a time limit", "[iwarp]") {
  testbed bed({});
  const raw_listener door(bed, 0, {.handshake_timeout = 30ms});
  const auto start = std::chrono::steady_clock::now();
  plain_socket peer(bed, door.port());
  peer.say(from_text("MPA ID"));
  peer.expect_end();
  CHECK(std::chrono::steady_clock::now() - start >= 30ms);
}

TEST_CASE("stalled handshakes are bounded, and give way to a newcomer", "[iwarp]") {
  testbed bed({});
  raw_listener door(bed, 0, {.handshake_timeout = 1min});
  std::deque<plain_socket> stalled;
  while (stalled.size() < iwarp::tcp_listener::max_handshakes + 2)
    stalled.emplace_back(bed, door.port());
  raw_peer client;
  raw_peer server;
  start_connect(bed, client, door.port());
  door.accept(server);
  CHECK(std::ranges::count_if(stalled, &plain_socket::has_ended) == 3);
  CHECK(stalled.front().has_ended());
}

TEST_CASE("a listener with no descriptor left waits, and then carries on", "[iwarp]") {
  std::vector<std::string> lines;
  testbed bed({}, 1, {.log = [&](log_level, std::string_view line) { lines.emplace_back(line); }});
  const raw_listener door(bed);
  plain_socket peer(bed, door.port());
  peer.say(mpa_request("00 01 0000"));

  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit none{0, usual.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &none) == 0);
  std::size_t events = 0;
  const auto start = std::chrono::steady_clock::now();
  while (std::chrono::steady_clock::now() - start < 100ms)
    events += bed.server.engine.run_once(10ms);
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &usual) == 0);

  CHECK(events < 20);
  CHECK(door.requests.empty());
  CHECK(lines.size() == 1);
  CHECK(bed.run_until([&] { return !door.requests.empty(); }));
}

} // namespace
} // namespace rpcrdma::test
