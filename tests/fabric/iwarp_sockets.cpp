// SPDX-License-Identifier: BSD-3-Clause
// The iWARP fabric against a plain TCP socket that the test speaks through.

#include "contract.hpp"
#include "iwarp_bytes.hpp"

#include "fabric/iwarp/socket.hpp"
#include "fabric/iwarp/tcp_listener.hpp"
#include "support/silent_host.hpp"
#include "support/skip.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <cstring>
#include <fstream>

namespace rpcrdma::test {
namespace {

namespace iwarp = fabric::iwarp;
using namespace std::chrono_literals;

endpoint loopback(std::uint16_t port, const std::string& host = "127.0.0.1") {
  return url(fmt::format("iwarp://{}:{}", host, port)).resolve().front();
}

class plain_socket {
public:
  /// Connects to our listener.
  plain_socket(testbed& bed, std::uint16_t port, const std::optional<endpoint>& source = {})
      : bed_(&bed), socket_(iwarp::start_connecting(loopback(port), source, {})) {}
  /// Has our `client` connect to it, and expects these flags in the MPA Request.
  plain_socket(testbed& bed, raw_peer& client, const std::optional<endpoint>& source = {},
               const std::string& flags = "10",
               std::chrono::milliseconds peer_timeout = std::chrono::milliseconds::max())
      : bed_(&bed) {
    const posix::descriptor door = iwarp::listen_on(loopback(0), {});
    start_connect(bed, client, iwarp::local_address(door).port(),
                  {.source = source, .peer_timeout = peer_timeout});
    REQUIRE(bed.run_until([&] {
      socket_ = posix::descriptor(::accept4(door.get(), nullptr, nullptr, SOCK_NONBLOCK));
      return static_cast<bool>(socket_);
    }));
    iwarp::tune(socket_, loopback(0), {});
    expect(mpa_request(flags + " 02 0004 8080 c080"));
  }

  void say(std::span<const std::byte> data) {
    REQUIRE(bed_->run_until([&] {
      const ssize_t count = ::send(socket_.get(), data.data(), data.size(), MSG_NOSIGNAL);
      data = data.subspan(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
      return data.empty();
    }));
  }

  /// The next bytes, or fewer if the connection ends.
  byte_string hear(std::size_t size) {
    REQUIRE(bed_->run_until([&] { return has_ended() || heard_.size() >= size; }));
    const auto end = heard_.begin() + static_cast<std::ptrdiff_t>(std::min(size, heard_.size()));
    byte_string next(heard_.begin(), end);
    heard_.erase(heard_.begin(), end);
    return next;
  }
  void expect(const byte_string& wanted) { REQUIRE(to_hex(hear(wanted.size())) == to_hex(wanted)); }
  void expect_end() { REQUIRE(to_hex(hear(1)) == ""); }
  void expect_silence() {
    bed_->run_for(20ms);
    REQUIRE((!has_ended() && heard_.empty()));
  }

  void lose_power() { fall_silent(socket_.get()); }

  bool has_ended() {
    static std::array<std::byte, 1U << 16U> piece;
    ssize_t count = 0;
    while ((count = ::recv(socket_.get(), piece.data(), piece.size(), 0)) > 0)
      heard_.insert(heard_.end(), piece.begin(), piece.begin() + count);
    return count == 0 || !iwarp::is_transient(errno);
  }

private:
  testbed* bed_;
  posix::descriptor socket_;
  byte_string heard_;
};

byte_string unchecked(const std::string& ulpdu, const byte_string& payload = {}) {
  return framed(ulpdu, payload, false);
}

/// Our responder, and a peer that has connected as Linux's NFS client does.
struct accepted_socket {
  explicit accepted_socket(const std::string& request = "10 02 0004 0080 0000",
                           const fabric::queue_pair_options& options = {}) {
    peer.say(mpa_request(request));
    door.accept(ours, options);
    reply = peer.hear(24);
  }

  testbed bed{{}};
  raw_listener door{bed};
  raw_peer ours;
  plain_socket peer{bed, door.port()};
  byte_string reply;
};

/// Puts this thread in a network of its own, whose only interface is loopback, with this MTU and
/// the further address 192.0.2.1.
class private_network {
public:
  private_network() = default;
  private_network(const private_network&) = delete;
  private_network& operator=(const private_network&) = delete;
  ~private_network() { ::setns(original_.get(), CLONE_NEWNET); }

  /// False, and the test is skipped, without the privilege.
  [[nodiscard]] static bool enter(int mtu) {
    if (::unshare(CLONE_NEWNET) != 0) {
      skip("a network namespace needs CAP_SYS_ADMIN");
      return false;
    }
    set_mtu(mtu);
    ifreq change{};
    change.ifr_flags = IFF_UP;
    configure("lo", SIOCSIFFLAGS, change);
    std::memcpy(&change.ifr_addr, loopback(0, "192.0.2.1").data(), sizeof change.ifr_addr);
    configure("lo:1", SIOCSIFADDR, change);
    return true;
  }
  static void set_mtu(int mtu) {
    ifreq change{};
    change.ifr_mtu = mtu;
    configure("lo", SIOCSIFMTU, change);
  }

private:
  static void configure(std::string_view interface, unsigned long what, ifreq change) {
    interface.copy(change.ifr_name, interface.size());
    const posix::descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    REQUIRE(::ioctl(socket.get(), what, &change) == 0);
  }

  posix::descriptor original_{::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
};

/// Takes the FPDUs of the next message, which has `size` bytes. Returns its longest ULPDU's length.
std::size_t longest_ulpdu(plain_socket& peer, std::size_t size) {
  std::size_t longest = 0;
  std::size_t payload = 0;
  for (bool last = false; !last;) {
    const std::size_t length = std::stoul(to_hex(peer.hear(2)), nullptr, 16);
    const std::byte control = peer.hear(wire::padded(2 + length) + 2).at(0);
    last = (control & std::byte{0x40}) != std::byte{};
    payload += length - ((control & std::byte{0x80}) != std::byte{} ? 14 : 18);
    longest = std::max(longest, length);
  }
  CHECK(payload == size);
  return longest;
}

TEST_CASE("no FPDU passes the MULPDU of its connection", "[iwarp]") {
  // RFC 5044, section 4.5: MULPDU = EMSS - (6 + EMSS mod 4). IP and TCP with timestamps take 52.
  const auto [mtu, mulpdu] =
      GENERATE(table<int, std::size_t>({{1500, 1442}, {9000, 8942}, {1283, 1222}}));
  const private_network network;
  if (!private_network::enter(mtu))
    return;
  accepted_socket link;
  byte_string memory(50'001);
  const wire::segment source = link.ours.expose(buffer::lend(memory), fabric::use::remote_read);
  link.peer.say(unchecked(read_request_ulpdu(1, source)));
  CHECK(longest_ulpdu(link.peer, memory.size()) == mulpdu);

  link.ours.write(buffer::lend(memory), {wire::remote_key{9}, 50'001, 0});
  CHECK(longest_ulpdu(link.peer, memory.size()) == mulpdu);

  // The second would join the first in a run, were it short enough.
  std::ignore = link.ours.pair->send(4, std::nullopt, nullptr);
  std::ignore = link.ours.pair->send(4096, std::nullopt, nullptr);
  CHECK(longest_ulpdu(link.peer, 4) == 22);
  CHECK(longest_ulpdu(link.peer, 4096) == std::min<std::size_t>(mulpdu, 4114));
}

TEST_CASE("FPDUs follow an MSS that changes", "[iwarp]") {
  const private_network network;
  if (!private_network::enter(9000))
    return;
  accepted_socket link;
  link.peer.say(unchecked(send_header(1)));
  byte_string memory(20'000);
  const auto next_write = [&] {
    link.ours.write(buffer::lend(memory), {wire::remote_key{9}, 20'000, 0});
    return longest_ulpdu(link.peer, memory.size());
  };
  CHECK(next_write() == 8942);
  private_network::set_mtu(1500);
  for (int count = 0; count < 64; ++count)
    next_write();
  CHECK(next_write() == 1442);
}

TEST_CASE("both sides ask for CRCs, except between two loopback addresses", "[iwarp]") {
  const auto [host, flags] =
      GENERATE(table<std::string, std::string>({{"127.0.0.2", "10"}, {"192.0.2.1", "50"}}));
  const private_network network;
  if (!private_network::enter(1500))
    return;
  testbed bed({});
  raw_peer initiator;
  const plain_socket listening(bed, initiator, loopback(0, host), flags);

  raw_listener door(bed);
  raw_peer responder;
  plain_socket connecting(bed, door.port(), loopback(0, host));
  connecting.say(mpa_request("10 02 0004 0080 0000"));
  door.accept(responder);
  connecting.expect(mpa_reply(flags + " 02 0004 0080 0080"));
}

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

TEST_CASE("an empty Read is answered and an empty Write is taken, whatever their keys", "[iwarp]") {
  // RFC 5040, section 5.2.1, and RFC 5041, section 5.2. Our `rdma://` end probes its peer so.
  const auto key = wire::remote_key{GENERATE(0U, 1U, 0xdeadbeefU)};
  testbed bed({});
  raw_peer ours;
  plain_socket peer(bed, ours);
  peer.say(mpa_reply("10 02 0004 0080 0080"));
  peer.say(unchecked(tagged_header("c140", key, 77)));
  for (std::uint32_t msn = 1; msn <= 200; ++msn) { // More than our IRD.
    peer.say(unchecked(read_request_ulpdu(msn, {key, 0, 77})));
    peer.expect(unchecked(tagged_header("c142", wire::remote_key{0x77}, 0x500)));
  }
  peer.say(unchecked(send_header(1) + "bb"));
  REQUIRE(bed.run_until([&] { return !ours.received.empty(); }));
  CHECK(to_hex(ours.received.front().bytes) == "bb");
  CHECK(ours.failure.detail() == "");
}

bool has_whole_tcp_info() {
  const posix::descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  tcp_info info{};
  socklen_t size = sizeof info;
  REQUIRE(::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0);
  return size == sizeof info;
}

TEST_CASE("only a peer whose host stops answering is dropped", "[iwarp]") {
  if (!has_whole_tcp_info()) {
    skip("this system passes on only a part of TCP_INFO, as qemu-user does");
    return;
  }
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

  for (link* each : {&lost_idle, &lost_sending, &lost_server}) {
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

TEST_CASE("no more Reads are under way than the peer takes", "[iwarp]") {
  accepted_socket link("10 02 0004 0002 0000");
  link.peer.say(unchecked(send_header(1)));
  for (int i = 0; i < 3; ++i)
    link.ours.read(link.bed.server.context.allocate(1), {wire::remote_key{9}, 1, 0});
  constexpr std::size_t request_size = 52;
  CHECK(link.peer.hear(2 * request_size).size() == 2 * request_size);
  link.peer.expect_silence();
  link.peer.say(unchecked(tagged_header("c142", wire::remote_key{1}, 0) + "aa"));
  CHECK(link.peer.hear(request_size).size() == request_size);
  CHECK(link.ours.completions == 1);
}

TEST_CASE("a Read from a peer that takes none fails, and does not hang", "[iwarp]") {
  accepted_socket link("10 02 0004 0000 0000");
  link.ours.read(link.bed.server.context.allocate(1), {wire::remote_key{9}, 1, 0});
  await_failure(link.bed, link.ours);
  CHECK(mentions(link.ours.failure, "IRD is 0"));
}

TEST_CASE("a Write that is half placed stops when its key is revoked", "[iwarp]") {
  accepted_socket link;
  byte_string memory(1000);
  const wire::segment target = link.ours.expose(buffer::lend(memory), fabric::use::remote_write);
  const byte_string frame = unchecked(tagged_header("c140", target.handle, target.offset),
                                      byte_string(memory.size(), std::byte{1}));
  link.peer.say(std::span(frame).first(500));
  REQUIRE(link.bed.run_until([&] { return memory.front() == std::byte{1}; }));
  link.peer.say(std::span(frame).subspan(500));
  link.ours.revoke(target.handle);
  await_failure(link.bed, link.ours);
  CHECK(link.ours.failure.code() == errc::access_violation);
  CHECK(memory.back() == std::byte{0});
}

TEST_CASE("a Read Response that is half sent stops when its key ends", "[iwarp]") {
  const bool remotely = GENERATE(false, true);
  accepted_socket link;
  byte_string memory(std::size_t{16} << 20U);
  const wire::segment source = link.ours.expose(buffer::lend(memory), fabric::use::remote_read);
  link.ours.on_arrival = [&] {
    link.ours.revoke(source.handle);
    std::ranges::fill(std::span(memory).last(100), std::byte{0x5e});
  };
  link.peer.say(unchecked(read_request_ulpdu(1, source)));
  link.bed.run_for(10ms);
  link.peer.say(unchecked(remotely ? send_header(1, "4144", 0, source.handle) : send_header(1)));
  await_failure(link.bed, link.ours);
  CHECK(link.ours.failure.code() == errc::access_violation);
  const std::size_t sent = link.peer.hear(SIZE_MAX).size();
  CHECK((sent > 0 && sent < memory.size() - 100));
}

TEST_CASE("a key cannot be invalidated twice, nor at all with region", "[iwarp]") {
  const auto mode = GENERATE(registration::window, registration::region);
  testbed bed({.name = "iwarp", .registration = mode});
  raw_connection link(bed);
  const wire::segment exposed =
      offer(bed, link, bed.client.context.allocate(8), fabric::use::remote_write);
  if (mode == registration::window)
    tell(bed, link.server, link.client, exposed.handle);
  link.server.send(patterned(4), exposed.handle);
  await_failure(bed, link.server);
  CHECK(link.server.failure.code() == errc::access_violation);
  CHECK(link.client.failure.code() == errc::access_violation);
  CHECK(link.client.received.size() == (mode == registration::window ? 1 : 0));
}

TEST_CASE("a peer that never reads is dropped before its replies pile up", "[iwarp]") {
  accepted_socket link;
  link.peer.say(unchecked(send_header(1)));
  REQUIRE(link.bed.run_until([&] { return !link.ours.received.empty(); }));
  const byte_string reply = patterned(256); // A hundred fit the window of a new connection.
  std::size_t posted = 0;
  for (; posted < 100'000 && !link.ours.failure; link.bed.server.engine.poll())
    for (int i = 0; i < 100; ++i, ++posted) // More than `sends`: no fault while TCP takes them.
      link.ours.send(reply);
  CHECK(link.ours.failure.code() == errc::protocol_violation);
  CHECK(link.ours.completions >= 100);
  CHECK(posted - link.ours.completions <= fabric::queue_pair_options().sends + 100);
}

TEST_CASE("a busy connection takes turns with the others", "[iwarp]") {
  testbed bed({.name = "iwarp", .spins = GENERATE(false, true)});
  raw_connection busy(bed);
  raw_connection quiet(bed);
  const buffer target = bed.client.context.allocate(std::size_t{1} << 20U);
  const wire::segment exposed = offer(bed, busy, target, fabric::use::remote_write);
  const buffer source = bed.server.context.allocate(target.size());
  constexpr std::size_t writes = 200;
  for (std::size_t i = 0; i < writes; ++i)
    busy.server.write(source, exposed);
  REQUIRE(bed.run_until([&] { return busy.server.completions > 2; }));
  tell(bed, quiet.client, quiet.server);
  tell(bed, quiet.server, quiet.client);
  CHECK(busy.server.completions < writes / 2);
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
  const posix::descriptor holder = iwarp::listen_on(loopback(0, host), {});
  std::string name; // Under an emulator, that is the emulator's.
  std::ifstream("/proc/self/comm") >> name;
  CHECK_THROWS_WITH(iwarp::listen_on(iwarp::local_address(holder), {}),
                    fmt::format("cannot listen on iwarp://{0}:{1}: port {1} in use: process {2} "
                                "(\"{3}\") holds it; stop that, or choose another port",
                                host, iwarp::local_address(holder).port(), ::getpid(), name));
}

TEST_CASE("an exception from a receive ends that connection cleanly", "[iwarp]") {
  accepted_socket link;
  link.ours.on_arrival = [] { throw std::bad_alloc(); };
  link.peer.say(joined({unchecked(send_header(1)), unchecked(send_header(2))}));
  CHECK_THROWS_AS(link.bed.run_for(std::chrono::seconds(10)), std::bad_alloc);
  await_failure(link.bed, link.ours);
  CHECK(link.ours.failure.code() == errc::fabric_failure);
}

TEST_CASE("a socket that was busy is still heard after the engine stops spinning", "[iwarp]") {
  testbed bed({.name = "iwarp", .spins = true});
  std::deque<raw_connection> links;
  while (links.size() < 7)
    links.emplace_back(bed);
  const auto make_busy = [&](raw_connection& link) {
    for (int i = 0; i < 200; ++i)
      tell(bed, link.client, link.server);
  };
  for (raw_connection& link : links) // Each displaces another.
    make_busy(link);
  for (raw_connection& link : links)
    tell(bed, link.client, link.server);

  make_busy(links.front());
  for (int i = 0; i < 5000; ++i) // It goes idle.
    bed.server.engine.run_once({});
  make_busy(links.front());

  bed.fabric.spins = false; // From here on, an engine runs only if its descriptor is readable.
  for (raw_connection& link : links)
    tell(bed, link.client, link.server);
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
