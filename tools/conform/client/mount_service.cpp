// SPDX-License-Identifier: BSD-3-Clause
#include "conform/client/mount_service.hpp"

#include "common/nfs/xdr.hpp"
#include "conform/client/memory_export.hpp"
#include "posix/descriptor.hpp"

#include <fmt/format.h>
#include <mount3.h>
#include <rpc/rpc_com.h>
#include <rpcrdma/diagnostics.hpp>
#include <rpcrdma/wire.hpp>

#include <poll.h>

#include <filesystem>

namespace rpcrdma::conform::client_mode {
namespace {

/// libtirpc passes a dispatch routine no state, so `poll` leaves its filter here.
thread_local const peer_filter* mount_filter = nullptr;

template <class T> void send_results(SVCXPRT* peer, nfs3::xdr_routine<T> routine, T results) {
  svc_sendreply(peer, nfs3::untyped(routine), &results);
}

void answer_mnt(SVCXPRT* peer) {
  nfs3::decoded<dirpath> path(xdr_dirpath);
  if (!svc_getargs(peer, nfs3::untyped(xdr_dirpath), &*path))
    return svcerr_decode(peer);
  if ((std::filesystem::path("/") / *path / "").lexically_normal().parent_path() != export_path)
    return send_results(peer, xdr_mountres3, {MNT3ERR_NOENT, {}});
  std::array<std::byte, sizeof root_id> root{};
  wire::store64(root.data(), root_id);
  std::array flavors{AUTH_SYS, AUTH_NONE};
  const fhandle3 handle{root.size(), reinterpret_cast<char*>(root.data())};
  send_results(peer, xdr_mountres3, {MNT3_OK, {{handle, {flavors.size(), flavors.data()}}}});
}

void answer_mount_call(svc_req* call, SVCXPRT* peer) {
  if (!(*mount_filter)(endpoint(*static_cast<const sockaddr*>(svc_getrpccaller(peer)->buf))))
    return svcerr_weakauth(peer);
  std::string path = export_path;
  exportnode only{path.data(), nullptr, nullptr};
  switch (call->rq_proc) {
  case MOUNTPROC3_MNT:
    return answer_mnt(peer);
  case MOUNTPROC3_DUMP:
    return send_results(peer, xdr_mountlist, mountlist{});
  case MOUNTPROC3_EXPORT:
    return send_results(peer, xdr_exports, &only);
  case MOUNTPROC3_NULL:
  case MOUNTPROC3_UMNT:
  case MOUNTPROC3_UMNTALL:
    return send_results<int>(peer, [](XDR*, int*) -> bool_t { return TRUE; }, 0);
  default:
    return svcerr_noproc(peer);
  }
}

} // namespace

mount_service::mount_service(const endpoint& host, std::uint16_t port, peer_filter admits)
    : admits_(std::move(admits)) {
  url place;
  place.scheme = scheme::tcp;
  place.host = host.host();
  place.port = port;
  const endpoint local = place.resolve().front();

  posix::descriptor socket(::socket(local.data()->sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0));
  const int on = 1;
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket.get(), local.data(), local.size()) != 0 || ::listen(socket.get(), 64) != 0 ||
      ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    const std::string cause =
        errno == EADDRINUSE ? describe_tcp_port_in_use(local) : posix::errno_text(errno);
    throw std::runtime_error(
        fmt::format("cannot serve MOUNT on {}: {} (--mount-port names another port)",
                    place.to_string(), cause));
  }
  port_ = endpoint(reinterpret_cast<sockaddr&>(bound)).port();

  // With a bound on records, libtirpc never waits for the rest of one.
  int longest_record = 4096;
  rpc_control(RPC_SVC_CONNMAXREC_SET, &longest_record);
  SVCXPRT* listener = svc_vc_create(socket.release(), 0, 0);
  if (listener == nullptr ||
      !svc_reg(listener, MOUNT_PROGRAM, MOUNT_V3, answer_mount_call, nullptr))
    throw std::runtime_error("libtirpc cannot serve MOUNT");
  listener_ = listener;
}

mount_service::~mount_service() { svc_destroy(static_cast<SVCXPRT*>(listener_)); }

void mount_service::poll() {
  mount_filter = &admits_;
  // Serving changes libtirpc's list.
  std::vector<pollfd> sockets(svc_pollfd, svc_pollfd + svc_max_pollfd);
  if (const int ready = ::poll(sockets.data(), sockets.size(), 0); ready > 0)
    svc_getreq_poll(sockets.data(), ready);
}

} // namespace rpcrdma::conform::client_mode
