// SPDX-License-Identifier: BSD-3-Clause
//
// libtirpc's `rpcb_set` only knows the netids of sockets, so this speaks to rpcbind itself
// (RFC 1833, section 2).
#include "c/boundary.hpp"
#include "tirpc/xdr_stream.hpp"

#include <rpcrdma/address.hpp>
#include <rpcrdma/tirpc.h>

#include <sys/un.h>
#include <unistd.h>

namespace rpcrdma::tirpc {
namespace {

class rpcbind_entry {
public:
  rpcbind_entry(const SVCXPRT* handle, rpcprog_t program, rpcvers_t version)
      : program_(program), version_(version) {
    const SVCXPRT& transport = c::required(handle, "the SVCXPRT handle");
    netid_ = transport.xp_netid != nullptr ? transport.xp_netid : "";
    if (netid_ != "rdma" && netid_ != "rdma6")
      throw exception(errc::bad_option, "the SVCXPRT handle is not from rpcrdma_svc_create");

    // A universal address: RFC 5665, section 5.2.3.
    const endpoint local(*static_cast<const sockaddr*>(transport.xp_ltaddr.buf));
    const std::string host = local.host();
    address_ = host.substr(0, host.find('%')) + "." + std::to_string(local.port() / 256) + "." +
               std::to_string(local.port() % 256);
  }

  /// Returns rpcbind's verdict.
  bool send(rpcproc_t procedure) {
    sockaddr_un path{.sun_family = AF_LOCAL, .sun_path = _PATH_RPCBINDSOCK};
    int socket = RPC_ANYSOCK;
    const auto end = [](CLIENT* handle) { clnt_destroy(handle); };
    const std::unique_ptr<CLIENT, decltype(end)> rpcbind(
        clntunix_create(&path, RPCBPROG, RPCBVERS, &socket, 0, 0));
    if (!rpcbind)
      throw exception(errc::refused,
                      clnt_spcreateerror("cannot reach rpcbind at " _PATH_RPCBINDSOCK));
    clnt_control(rpcbind.get(), CLSET_FD_CLOSE, nullptr);

    std::string owner = std::to_string(geteuid());
    rpcb mapping{program_, version_, netid_.data(), address_.data(), owner.data()};
    bool_t verdict = FALSE;
    if (clnt_call(rpcbind.get(), procedure, xdr_routine(xdr_rpcb), &mapping, xdr_routine(xdr_bool),
                  &verdict, (timeval{.tv_sec = 10, .tv_usec = 0})) != RPC_SUCCESS)
      throw exception(errc::refused, clnt_sperror(rpcbind.get(), "rpcbind"));
    return verdict != FALSE;
  }

  void require(rpcproc_t procedure) {
    if (!send(procedure))
      throw exception(errc::refused, "rpcbind will not change the " + netid_ +
                                         " entry of program " + std::to_string(program_) +
                                         ": another user may own it");
  }

private:
  rpcprog_t program_;
  rpcvers_t version_;
  std::string netid_;
  std::string address_;
};

} // namespace

extern "C" RPCRDMA_API int rpcrdma_rpcb_set(const SVCXPRT* xprt, rpcprog_t program,
                                            rpcvers_t version) {
  return c::guarded([&] {
    rpcbind_entry entry(xprt, program, version);
    entry.send(RPCBPROC_UNSET); // A server that crashed leaves its entry behind.
    entry.require(RPCBPROC_SET);
  });
}

extern "C" RPCRDMA_API int rpcrdma_rpcb_unset(const SVCXPRT* xprt, rpcprog_t program,
                                              rpcvers_t version) {
  return c::guarded([&] { rpcbind_entry(xprt, program, version).require(RPCBPROC_UNSET); });
}

} // namespace rpcrdma::tirpc
