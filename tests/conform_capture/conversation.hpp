// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// An NFS connection written out step by step, which a test can alter and then put on any fabric.

#include "conform/message.hpp"
#include "recording.hpp"

namespace rpcrdma::test {

struct step {
  enum class type { call, reply, write, read }; ///< Only a `call` comes from the client.

  std::string name;
  type kind = type::call;
  conform::transport_message message{};
  wire::segment target{};
  std::uint32_t invalidates = 0;
  /// If it is not empty, it is sent instead of `message`.
  word_string raw{};

  [[nodiscard]] byte_string bytes() const;
};

struct conversation {
  word_string client_says{0xf6ab0e18, 0x01010303}; ///< R, and 4096 bytes each way.
  word_string server_says{0xf6ab0e18, 0x01010303};
  std::vector<step> steps;

  /// Every form of call and reply, with no fault.
  conversation();
  step& operator[](std::string_view name);
  void insert_before(std::string_view name, step more);
  step remove(std::string_view name);
};

/// An NFSv3 call with AUTH_NONE, and a successful reply.
[[nodiscard]] step call_step(std::string name, std::uint32_t xid, std::uint32_t procedure = 0,
                             const word_string& arguments = {});
[[nodiscard]] step reply_step(std::string name, std::uint32_t xid, const word_string& results = {});

enum class encapsulation {
  roce2,
  roce2_ipv6_vlan,
  roce1,
  infiniband_erf,
  iwarp,
  iwarp_ipv6_cooked,
  iwarp_cooked2,
};
inline constexpr std::array every_encapsulation{
    encapsulation::roce2,          encapsulation::roce2_ipv6_vlan, encapsulation::roce1,
    encapsulation::infiniband_erf, encapsulation::iwarp,           encapsulation::iwarp_ipv6_cooked,
    encapsulation::iwarp_cooked2};

/// The packets that would carry it, from the handshake to the disconnect, 50 µs apart. PSNs and
/// TCP's sequence numbers wrap along the way. With `segment_size`, TCP cuts its stream at multiples
/// of that, whatever the FPDUs; without, each FPDU is a segment.
[[nodiscard]] recording record(const conversation& talk, encapsulation via,
                               std::size_t segment_size = 0);

} // namespace rpcrdma::test
