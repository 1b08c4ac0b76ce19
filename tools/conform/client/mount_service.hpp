// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "conform/recorder.hpp"

#include <rpcrdma/address.hpp>

#include <cstdint>

namespace rpcrdma::conform::client_mode {

inline constexpr const char* export_path = "/conform";

/// MOUNT version 3 on TCP, for `export_path`. libtirpc has one set of servers, so a process has one
/// of these at a time, and ignores SIGPIPE.
class mount_service {
public:
  /// Listens at the address of `host`, or throws. Port 0 picks one. A call from a peer that
  /// `admits` does not let in is denied.
  mount_service(const endpoint& host, std::uint16_t port, peer_filter admits);
  mount_service(const mount_service&) = delete;
  mount_service& operator=(const mount_service&) = delete;
  ~mount_service();

  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  /// Answers the calls that have arrived, and does not wait for more.
  void poll();

private:
  peer_filter admits_;
  std::uint16_t port_ = 0;
  void* listener_ = nullptr; ///< An SVCXPRT, which has no name to declare.
};

} // namespace rpcrdma::conform::client_mode
