// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The `rpcb_set` of libtirpc and of libntirpc knows only the netids of sockets. So both adapters
// speak to the local rpcbind through this (RFC 1833, section 2).

#include <rpcrdma/address.hpp>

#include <cstdint>

namespace rpcrdma::rpcbind {

/// The netid of RFC 5666, section 12, for an address.
const char* netid_of(const endpoint& address) noexcept;

/// Says that a program is served by RDMA at an address. Both functions block, and throw
/// `errc::refused` if rpcbind does not run or says no.
struct entry {
  std::uint32_t program;
  std::uint32_t version;
  endpoint address;

  /// Replaces any entry of the same program, version and netid.
  void set() const;
  void unset() const;
};

} // namespace rpcrdma::rpcbind
