// SPDX-License-Identifier: BSD-3-Clause
#include <rpcrdma/error.hpp>

namespace rpcrdma {
namespace {

class rpcrdma_category final : public std::error_category {
public:
  [[nodiscard]] const char* name() const noexcept override { return "rpcrdma"; }

  [[nodiscard]] std::string message(int code) const override {
    switch (static_cast<errc>(code)) {
      // clang-format off
    case errc::bad_address:         return "bad address";
    case errc::bad_option:          return "option or argument out of range";
    case errc::no_device:           return "no RDMA device";
    case errc::no_route:            return "no route to the peer";
    case errc::refused:             return "connection refused";
    case errc::address_in_use:      return "port in use";
    case errc::no_memory:           return "memory budget or locked-memory limit too small";
    case errc::unsupported:         return "not supported by the device";
    case errc::closed:              return "connection closed";
    case errc::connection_lost:     return "connection lost";
    case errc::device_removed:      return "RDMA device removed";
    case errc::access_violation:    return "wrong key, range or direction in an RDMA access";
    case errc::protocol_violation:  return "the peer broke the protocol";
    case errc::fabric_failure:      return "RDMA operation failed";
    case errc::credentials_changed: return "the engine's thread changed its credentials";
    case errc::timed_out:           return "timed out";
    case errc::cancelled:           return "cancelled";
    case errc::too_large:           return "message too large";
    case errc::bad_message:         return "not an RPC message";
    case errc::duplicate_xid:       return "XID already in use";
    case errc::peer_version:        return "the peer answered ERR_VERS";
    case errc::peer_chunk:          return "the peer answered ERR_CHUNK";
    case errc::bad_reply:           return "the reply does not match its chunks";
    case errc::no_backchannel:      return "no backchannel";
      // clang-format on
    }
    return code == 0 ? "success" : "unknown error";
  }
};

} // namespace

const std::error_category& error_category() noexcept {
  static const rpcrdma_category category;
  return category;
}

} // namespace rpcrdma
