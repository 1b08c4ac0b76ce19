// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Our errors in libtirpc's terms.

#include <rpcrdma/tirpc.h>

#include <cerrno>

namespace rpcrdma::tirpc {

inline int errno_for(int code) noexcept {
  switch (code) {
  case RPCRDMA_ERR_BAD_ADDRESS:
  case RPCRDMA_ERR_BAD_OPTION:
  case RPCRDMA_ERR_BAD_MESSAGE:
    return EINVAL;
  case RPCRDMA_ERR_NO_DEVICE:
  case RPCRDMA_ERR_DEVICE_REMOVED:
    return ENODEV;
  case RPCRDMA_ERR_NO_ROUTE:
    return EHOSTUNREACH;
  case RPCRDMA_ERR_REFUSED:
    return ECONNREFUSED;
  case RPCRDMA_ERR_ADDRESS_IN_USE:
    return EADDRINUSE;
  case RPCRDMA_ERR_NO_MEMORY:
    return ENOMEM;
  case RPCRDMA_ERR_UNSUPPORTED:
    return EOPNOTSUPP;
  case RPCRDMA_ERR_CLOSED:
  case RPCRDMA_ERR_CONNECTION_LOST:
    return ECONNRESET;
  case RPCRDMA_ERR_PROTOCOL_VIOLATION:
  case RPCRDMA_ERR_BAD_REPLY:
    return EPROTO;
  case RPCRDMA_ERR_CREDENTIALS_CHANGED:
    return EACCES;
  case RPCRDMA_ERR_TIMED_OUT:
    return ETIMEDOUT;
  case RPCRDMA_ERR_TOO_LARGE:
  case RPCRDMA_ERR_PEER_CHUNK:
    return EMSGSIZE;
  case RPCRDMA_ERR_DUPLICATE_XID:
    return EALREADY;
  case RPCRDMA_ERR_PEER_VERSION:
    return EPROTONOSUPPORT;
  default:
    return EIO;
  }
}

inline rpc_err make_status(clnt_stat status, int error_number = 0) noexcept {
  rpc_err result{};
  result.re_status = status;
  result.re_errno = error_number;
  return result;
}

inline rpc_err auth_status(auth_stat why) noexcept {
  rpc_err result = make_status(RPC_AUTHERROR);
  result.re_why = why;
  return result;
}

inline rpc_err call_status(const rpcrdma_error& failure) noexcept {
  const int number = errno_for(failure.code);
  switch (failure.code) {
  case RPCRDMA_ERR_TIMED_OUT:
    return make_status(RPC_TIMEDOUT);
  case RPCRDMA_ERR_BAD_REPLY:
    return make_status(RPC_CANTDECODERES);
  case RPCRDMA_ERR_PEER_CHUNK:
    return make_status(RPC_CANTRECV, number);
  default:
    return make_status(failure.may_have_run ? RPC_CANTRECV : RPC_CANTSEND, number);
  }
}

inline rpc_err create_status(const rpcrdma_error& failure) noexcept {
  return make_status(failure.code == RPCRDMA_ERR_BAD_ADDRESS ? RPC_UNKNOWNHOST : RPC_SYSTEMERROR,
                     errno_for(failure.code));
}

} // namespace rpcrdma::tirpc
