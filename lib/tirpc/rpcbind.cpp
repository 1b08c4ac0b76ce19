// SPDX-License-Identifier: BSD-3-Clause
#include "c/boundary.hpp"
#include "rpcbind/entry.hpp"

#include <rpcrdma/tirpc.h>

#include <string_view>

namespace rpcrdma::tirpc {
namespace {

rpcbind::entry entry_of(const SVCXPRT* handle, rpcprog_t program, rpcvers_t version) {
  const SVCXPRT& transport = c::required(handle, "the SVCXPRT handle");
  if (transport.xp_netid == nullptr || !std::string_view(transport.xp_netid).starts_with("rdma"))
    throw exception(errc::bad_option, "the SVCXPRT handle is not from rpcrdma_svc_create");
  return {program, version, endpoint(*static_cast<const sockaddr*>(transport.xp_ltaddr.buf))};
}

} // namespace

extern "C" RPCRDMA_API int rpcrdma_rpcb_set(const SVCXPRT* xprt, rpcprog_t program,
                                            rpcvers_t version) {
  return c::guarded([&] { entry_of(xprt, program, version).set(); });
}

extern "C" RPCRDMA_API int rpcrdma_rpcb_unset(const SVCXPRT* xprt, rpcprog_t program,
                                              rpcvers_t version) {
  return c::guarded([&] { entry_of(xprt, program, version).unset(); });
}

} // namespace rpcrdma::tirpc
