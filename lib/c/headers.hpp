// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// RPC headers, between their C and C++ forms.

#include "c/boundary.hpp"

#include <rpcrdma/wire.hpp>

namespace rpcrdma::c {

inline wire::auth from_c(const rpcrdma_auth& auth) {
  return {wire::auth_flavor{auth.flavor}, bytes_at(auth.body, auth.length)};
}

inline rpcrdma_auth to_c(const wire::auth& auth) noexcept {
  return {static_cast<std::uint32_t>(auth.flavor), static_cast<std::uint32_t>(auth.body.size()),
          auth.body.data()};
}

inline wire::call_header from_c(const rpcrdma_call_header& call) {
  return {call.xid,
          call.program,
          call.version,
          call.procedure,
          from_c(call.credential),
          from_c(call.verifier)};
}

inline rpcrdma_call_header to_c(const wire::call_header& call) noexcept {
  return {call.xid,       call.program,          call.version,
          call.procedure, to_c(call.credential), to_c(call.verifier)};
}

inline wire::reply_header from_c(const rpcrdma_reply_header& given) {
  wire::reply_header header{.xid = given.xid,
                            .low = given.low,
                            .high = given.high,
                            .auth_status = given.auth_status,
                            .verifier = from_c(given.verifier)};
  if (given.status == RPCRDMA_REPLY_RPC_MISMATCH)
    header.denied = wire::reject_status::rpc_mismatch;
  else if (given.status == RPCRDMA_REPLY_AUTH_ERROR)
    header.denied = wire::reject_status::auth_error;
  else if (given.status >= RPCRDMA_REPLY_SUCCESS && given.status <= RPCRDMA_REPLY_SYSTEM_ERR)
    header.accepted = static_cast<wire::accept_status>(given.status);
  else
    throw exception(errc::bad_option, std::to_string(given.status) + " is not a reply status");
  return header;
}

inline rpcrdma_reply_header to_c(const wire::reply_header& header) noexcept {
  // A peer's unknown accept_stat must not read as one of the negative values.
  auto status = static_cast<std::int32_t>(
      std::min<std::uint32_t>(static_cast<std::uint32_t>(header.accepted), INT32_MAX));
  if (header.denied)
    status = header.denied == wire::reject_status::rpc_mismatch ? RPCRDMA_REPLY_RPC_MISMATCH
                                                                : RPCRDMA_REPLY_AUTH_ERROR;
  return {header.xid, status, header.low, header.high, header.auth_status, to_c(header.verifier)};
}

} // namespace rpcrdma::c
