// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Notices that the host at the other end of a TCP connection has stopped answering.
//
// Keepalives cover an idle connection, but Linux sends none while data is waiting. TCP_USER_TIMEOUT
// would cover that, but it also ends a connection whose peer answers every probe and merely does
// not read, and it starts its count anew when data follows a silence. So the socket's owner looks
// at the kernel's record of the connection from time to time.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>

namespace rpcrdma::posix {

/// How long the peer's host may be silent. `milliseconds::max()` sets no limit.
class silence_limit {
public:
  using milliseconds = std::chrono::milliseconds;

  explicit constexpr silence_limit(milliseconds limit) noexcept
      : limit_(limit == milliseconds::max() ? limit : std::clamp(limit, shortest, longest)) {}

  /// Has the kernel probe a connected socket whenever it is idle. False, with errno, if it refuses.
  [[nodiscard]] bool start_probing(int socket) const noexcept {
    if (limit_ == milliseconds::max())
      return true;
    const auto set = [socket](int level, int name, int value) {
      return ::setsockopt(socket, level, name, &value, sizeof value) == 0;
    };
    const int seconds = static_cast<int>(limit_.count() / 1000);
    const int idle = std::max(seconds / 3, 1);
    const int interval = std::max(seconds / 12, 1);
    // The pauses between probes of a closed window grow to 2 minutes. Linux 6.15 and later can
    // keep them shorter.
    constexpr int tcp_rto_max_ms = 44;
    set(IPPROTO_TCP, tcp_rto_max_ms, std::clamp(seconds / 3, 1, 120) * 1000);
    return set(IPPROTO_TCP, TCP_KEEPIDLE, idle) && set(IPPROTO_TCP, TCP_KEEPINTVL, interval) &&
           set(IPPROTO_TCP, TCP_KEEPCNT, std::max((seconds - idle) / interval, least_unanswered)) &&
           set(SOL_SOCKET, SO_KEEPALIVE, 1);
  }

  /// How long a new connection can wait before it first asks for `time_left`.
  [[nodiscard]] constexpr milliseconds first_check() const noexcept { return limit_; }

  /// Returns how long to wait before asking again, or nothing if the limit has been passed.
  [[nodiscard]] std::optional<milliseconds> time_left(int socket) const noexcept {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (limit_ == milliseconds::max() ||
        ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
      return limit_;
    const milliseconds silence(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
    if (silence < limit_)
      return limit_ - silence;
    // A host that has not been asked is not at fault for its silence.
    const bool resent_in_vain = info.tcpi_retransmits >= least_unanswered &&
                                info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
    if (resent_in_vain || info.tcpi_probes >= least_unanswered)
      return std::nullopt;
    return std::min<milliseconds>(limit_ / 8, std::chrono::seconds(1));
  }

private:
  /// One lost packet must not end a connection.
  static constexpr int least_unanswered = 2;
  /// Keepalives are timed in whole seconds, so the second one leaves after 2 s at the soonest.
  static constexpr milliseconds shortest{2'500};
  /// A third of this is just within the range of TCP_KEEPIDLE.
  static constexpr milliseconds longest = std::chrono::hours(27);

  milliseconds limit_;
};

/// Whether a connected socket failed with this errno because TCP gave up on the peer's host. If an
/// ICMP message or a failed ARP came first, Linux reports that in place of ETIMEDOUT.
constexpr bool means_silence(int number) noexcept {
  return number == ETIMEDOUT || number == EHOSTUNREACH || number == ENETUNREACH ||
         number == EHOSTDOWN;
}

inline constexpr const char* silence_text = "the peer's host stopped answering";

} // namespace rpcrdma::posix
