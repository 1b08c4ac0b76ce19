// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "ganesha/ntirpc.hpp"
#include "posix/descriptor.hpp"

#include <rpcrdma/engine.hpp>
#include <rpcrdma/request.hpp>

#include <cstdint>
#include <memory>
#include <mutex>

namespace rpcrdma::ganesha {

/// What Ganesha has told libntirpc, and a transport needs too.
struct host {
  svc_xprt_alloc_fun_t allocate_request = nullptr;
  /// Ganesha's TCP listener for NFS. Its `rendezvous_cb` prepares a new connection.
  SVCXPRT* listener = nullptr;
  /// The event channel of libntirpc that watches the transports' sockets.
  std::uint32_t channel = 0;
};

/// One RDMA connection, as an SVCXPRT that Ganesha takes for one of its TCP connections.
///
/// libntirpc can only make an SVCXPRT around a socket, so each gets one end of a socket pair, and
/// then this object as its table of operations. Calls and replies do not touch the socket. It
/// carries just two things that only libntirpc's own receive path can act on: the replies to
/// callbacks, and the end of the connection.
///
/// The type stays XPRT_TCP, because Ganesha allows no backchannel and no krb5p on XPRT_RDMA.
class transport : public std::enable_shared_from_this<transport>, private SVCXPRT::xp_ops {
public:
  /// These three are the server's hooks, and run on the thread of the connection's engine. If
  /// Ganesha will not have the connection, `on_connect` closes it.
  static void on_connect(const host& ganesha, engine& driver, const connection& client);
  static void on_request(request call);
  static void on_close(const connection& client, const error& cause);

  /// Ganesha has made `handle` to send callbacks on `xprt`. If that is one of ours, this makes them
  /// go by the RDMA backchannel.
  static void route_callbacks(CLIENT& handle, const SVCXPRT& xprt, rpcprog_t program,
                              rpcvers_t version);

  /// How many calls Ganesha has, from all transports.
  static std::size_t calls_in_progress() noexcept;

  transport(const host& ganesha, engine& driver, connection client, posix::descriptor socket);

private:
  class received_call;
  class callback_client;

  static transport& of(const SVCXPRT& xprt) noexcept;
  void attach(SVCXPRT& xprt);
  void dispatch(request call);
  bool admit(SVCXPRT& xprt);
  void send_callback(message call, std::shared_ptr<void> memory);
  void pass_on(const reply& answer);

  static xprt_stat process(svc_req* call) noexcept;
  static xprt_stat send_reply(svc_req* call) noexcept;
  static void unlink(SVCXPRT* xprt, u_int flags, const char* tag, int line) noexcept;
  static xprt_stat release(SVCXPRT* xprt) noexcept;

  const host& ganesha_;
  engine& engine_;
  connection client_;
  posix::descriptor socket_;
  xp_ops* socket_operations_ = nullptr; ///< libntirpc's own.
  std::shared_ptr<transport> self_;     ///< Lasts as long as the SVCXPRT.

  std::mutex mutex_;
  SVCXPRT* xprt_ = nullptr; ///< Null once Ganesha or libntirpc has begun to destroy it.

  std::once_flag admission_;
  bool is_admitted_ = true;
};

} // namespace rpcrdma::ganesha
