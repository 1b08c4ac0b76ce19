// SPDX-License-Identifier: BSD-3-Clause
// What the iWARP fabric takes from its path: the size of an FPDU, and whether to use CRCs.

#include "plain_socket.hpp"

#include "support/skip.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <cstring>

namespace rpcrdma::test {
namespace {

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

} // namespace
} // namespace rpcrdma::test
