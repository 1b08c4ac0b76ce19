// SPDX-License-Identifier: BSD-3-Clause
// The iWARP fabric and a peer whose host has stopped answering.

#include "plain_socket.hpp"

#include "support/skip.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace rpcrdma::test {
namespace {

using namespace std::chrono_literals;

bool has_whole_tcp_info() {
  const posix::descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  tcp_info info{};
  socklen_t size = sizeof info;
  REQUIRE(::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0);
  return size == sizeof info;
}

TEST_CASE("only a peer whose host stops answering is dropped", "[iwarp]") {
  // The cases run side by side, since each takes seconds.
  testbed bed({});
  raw_listener door(bed);
  struct link {
    raw_peer ours;
    std::optional<plain_socket> peer;
  };
  byte_string payload(8U << 20U);
  std::deque<link> links;
  const auto accepted = [&](std::chrono::milliseconds timeout) -> link& {
    link& made = links.emplace_back();
    made.peer.emplace(bed, door.port());
    made.peer->say(mpa_request("10 02 0004 0080 0000"));
    door.accept(made.ours, {.peer_timeout = timeout});
    made.peer->hear(24);
    made.peer->say(unchecked(send_header(1)));
    REQUIRE(bed.run_until([&] { return !made.ours.received.empty(); }));
    return made;
  };
  link& lost_idle = accepted(1s);
  link& lost_sending = accepted(1s);
  link& lost_server = links.emplace_back();
  lost_server.peer.emplace(bed, lost_server.ours, std::nullopt, "10", 1s);
  lost_server.peer->say(joined({mpa_reply("10 02 0004 0080 0080"), unchecked(send_header(1))}));
  link& unprobed = accepted(std::chrono::milliseconds::max());
  link& patient = accepted(std::chrono::milliseconds::max() - 1ms);
  link& idle = accepted(1s);
  link& not_reading = accepted(1s);

  const wire::segment target{wire::remote_key{9}, 8U << 20U, 0};
  not_reading.ours.write(buffer::lend(payload), target);
  bed.run_for(300ms); // A peer that still had bytes to send again would not be silent.
  for (link* each : {&lost_idle, &lost_sending, &lost_server, &unprobed, &patient})
    each->peer->lose_power();
  lost_sending.ours.write(buffer::lend(payload), target);

  std::vector<link*> dropped{&lost_idle, &lost_server};
  if (has_whole_tcp_info())
    dropped.push_back(&lost_sending);
  else
    skip("a peer lost while we send: this system cuts TCP_INFO short, as qemu-user does");
  for (link* each : dropped) {
    await_failure(bed, each->ours);
    CHECK(each->ours.failure.code() == errc::connection_lost);
    CHECK(mentions(each->ours.failure, "the peer's host stopped answering"));
  }
  bed.run_for(1s);
  for (const link* each : {&unprobed, &patient, &idle, &not_reading})
    CHECK(each->ours.failure.detail() == "");
  CHECK(not_reading.ours.completions == 0);
  CHECK(bed.run_until(
      [&] { return not_reading.peer->has_ended() || not_reading.ours.completions == 1; }));
  CHECK(not_reading.ours.completions == 1);
}

} // namespace
} // namespace rpcrdma::test
