// SPDX-License-Identifier: BSD-3-Clause
//
// One call, from start to end:
//
// 1. The engine's thread gets the request, with its Read chunks fetched. `dispatch` wraps it in an
//    XDR stream, has Ganesha allocate a `svc_req` for that, and queues it for Ganesha's workers.
// 2. A worker runs `process`, which is libntirpc's own decoding and Ganesha's own dispatch. Ganesha
//    may suspend the call there, and finish it on another worker.
// 3. `send_reply` encodes the results. READ data stays in the file system module's buffers, which
//    the reply holds until it has gone.
// 4. libntirpc destroys the XDR stream. If Ganesha dropped the call, that closes the connection:
//    only a reply returns a credit, and a client repeats its calls at once on a new connection.
#include "ganesha/transport.hpp"

#include "ganesha/xdr_streams.hpp"
#include "posix/socket_pair.hpp"
#include "wire/record_marking.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <vector>

namespace rpcrdma::ganesha {
namespace {

/// Ganesha finds a client's duplicate request cache by address and port, but an RDMA client has a
/// new port after each reconnect. So it is shown one of two fixed ports, which keep what
/// `PrivilegedPort` asks: whether the real one is reserved.
std::uint16_t stable_port(std::uint16_t real) { return real < IPPORT_RESERVED ? 1 : 65'535; }

/// Writes an address as a socket of Ganesha's listener would give it. On an IPv6 socket, an IPv4
/// address is mapped.
void show(rpc_address& to, const endpoint& address, std::uint16_t port, sa_family_t family) {
  to.ss = {};
  std::memcpy(&to.ss, address.data(), address.size());
  to.nb = {.maxlen = sizeof to.ss, .len = address.size(), .buf = &to.ss};
  auto& as_ipv4 = reinterpret_cast<sockaddr_in&>(to.ss);
  as_ipv4.sin_port = htons(port); // It has the same place in both families.
  if (family != AF_INET6 || as_ipv4.sin_family != AF_INET)
    return;
  sockaddr_in6 mapped{};
  mapped.sin6_family = AF_INET6;
  mapped.sin6_port = as_ipv4.sin_port;
  mapped.sin6_addr.s6_addr32[2] = htonl(0xffff);
  mapped.sin6_addr.s6_addr32[3] = as_ipv4.sin_addr.s_addr;
  std::memcpy(&to.ss, &mapped, sizeof mapped);
  to.nb.len = sizeof mapped;
}

bool encode_reply(svc_req& call, XDR* stream) {
  rpc_msg& answer = call.rq_msg;
  if (answer.rm_reply.rp_stat != MSG_ACCEPTED || answer.RPCM_ack.ar_stat != SUCCESS)
    return xdr_nreplymsg(stream, &answer);

  // The results go through the authentication flavor, which may wrap them.
  const xdrproc_t results =
      std::exchange(answer.RPCM_ack.ar_results.proc, [](XDR*, void*) { return true; });
  const bool has_header = xdr_nreplymsg(stream, &answer);
  answer.RPCM_ack.ar_results.proc = results;
  return has_header && (call.rq_auth == nullptr || SVCAUTH_WRAP(&call, stream));
}

} // namespace

/// A request, and the XDR stream over it that libntirpc holds it by.
class transport::received_call final : public xdr_decoder {
public:
  explicit received_call(request received)
      : xdr_decoder(received.body()), call(std::move(received)) {
    ++count;
  }
  received_call(const received_call&) = delete;
  received_call& operator=(const received_call&) = delete;
  ~received_call() override { --count; }

  static inline std::atomic<std::size_t> count = 0;
  request call;
};

/// The operations of a CLIENT for callbacks: libntirpc's own, but for sending.
class transport::callback_client final : public CLIENT::clnt_ops {
public:
  callback_client(CLIENT& handle, transport& via, rpcprog_t program, rpcvers_t version)
      : clnt_ops(*handle.cl_ops), socket_operations_(std::exchange(handle.cl_ops, this)), via_(via),
        program_(program), version_(version) {
    cl_call = [](clnt_req* call) noexcept { return of(call->cc_clnt).send(*call); };
    cl_destroy = [](CLIENT* ending) {
      const std::unique_ptr<callback_client> self(&of(ending));
      ending->cl_ops = self->socket_operations_;
      ending->cl_ops->cl_destroy(ending);
    };
  }

private:
  static callback_client& of(CLIENT* handle) noexcept {
    return *static_cast<callback_client*>(handle->cl_ops);
  }

  /// libntirpc has noted the XID. It matches the reply to it, or lets the call expire.
  clnt_stat send(clnt_req& call) const noexcept try {
    const auto encoder = std::make_shared<xdr_encoder>();
    XDR* const stream = encoder.get();
    for (const std::uint32_t word : std::array<std::uint32_t, 6>{call.cc_xid, CALL, RPC_MSG_VERSION,
                                                                 program_, version_, call.cc_proc})
      XDR_PUTUINT32(stream, word);
    call.cc_error.re_status = RPC_SUCCESS;
    if (!AUTH_MARSHALL(call.cc_auth, stream) ||
        !AUTH_WRAP(call.cc_auth, stream, call.cc_call.proc, call.cc_call.where))
      return RPC_CANTENCODEARGS;
    via_.engine_.post([via = via_.shared_from_this(), encoder] {
      via->send_callback(encoder->finish(), encoder);
    });
    return RPC_SUCCESS;
  } catch (const std::exception&) {
    return RPC_CANTSEND;
  }

  clnt_ops* socket_operations_;
  transport& via_; ///< The CLIENT holds a reference to its SVCXPRT.
  rpcprog_t program_;
  rpcvers_t version_;
};

transport::transport(const host& ganesha, engine& driver, connection client,
                     posix::descriptor socket)
    : xp_ops{}, ganesha_(ganesha), engine_(driver), client_(std::move(client)),
      socket_(std::move(socket)) {}

transport& transport::of(const SVCXPRT& xprt) noexcept {
  return *static_cast<transport*>(xprt.xp_ops);
}

void transport::on_connect(const host& ganesha, engine& driver, const connection& client) try {
  posix::socket_pair sockets;
  const auto self = std::make_shared<transport>(ganesha, driver, client, std::move(sockets.near));
  SVCXPRT* const xprt =
      svc_fd_ncreatef(sockets.far.get(), 0, 0, SVC_CREATE_FLAG_CLOSE | SVC_CREATE_FLAG_XPRT_NOREG);
  if (xprt == nullptr) { // RPC_Max_Connections is reached, which libntirpc logs.
    client.close();
    return;
  }
  sockets.far.release();
  self->attach(*xprt);
  // Without UREG, libntirpc would close a busy connection because its socket is idle.
  if (ganesha.listener->xp_dispatch.rendezvous_cb(xprt) != XPRT_IDLE ||
      svc_rqst_evchan_reg(ganesha.channel, xprt, SVC_RQST_FLAG_XPRT_UREG) != 0)
    SVC_DESTROY(xprt);
  SVC_RELEASE(xprt, SVC_RELEASE_FLAG_NONE);
} catch (...) {
  client.close();
  throw;
}

/// Does to `xprt` what libntirpc does to a connection that it accepts.
void transport::attach(SVCXPRT& xprt) {
  socket_operations_ = xprt.xp_ops;
  static_cast<xp_ops&>(*this) = *socket_operations_;
  xp_reply = send_reply;
  xp_unlink = unlink;
  xp_free_user_data = release;
  self_ = shared_from_this();
  xprt_ = &xprt;
  client_.set_user_data(self_);

  const connection_info& info = client_.info();
  const sa_family_t family = ganesha_.listener->xp_local.ss.ss_family;
  show(xprt.xp_local, info.local, info.local.port(), family);
  show(xprt.xp_remote, info.peer, stable_port(info.peer.port()), family);
  SVC_REF(ganesha_.listener, SVC_REF_FLAG_NONE);
  xprt.xp_parent = ganesha_.listener;
  xprt.xp_ops = this;
}

void transport::on_request(request call) {
  if (const auto self = std::static_pointer_cast<transport>(call.connection().user_data()))
    self->dispatch(std::move(call));
}

void transport::dispatch(request call) {
  auto stream = std::make_unique<received_call>(std::move(call));
  std::unique_lock lock(mutex_);
  if (xprt_ == nullptr)
    return;
  svc_req* const queued = ganesha_.allocate_request(xprt_, stream.release());
  lock.unlock(); // The request now holds a reference to the SVCXPRT.
  queued->rq_resume_cb = process;
  svc_resume(queued);
}

xprt_stat transport::process(svc_req* call) noexcept {
  SVCXPRT* const xprt = call->rq_xprt;
  if (SVC_STAT(xprt) == XPRT_DESTROYED || !of(*xprt).admit(*xprt))
    return XPRT_DESTROYED;
  return SVC_DECODE(call);
}

/// From version 6 on, Ganesha's connection manager has a say before a connection's first call. It
/// may wait for other servers, so this runs on a worker.
bool transport::admit([[maybe_unused]] SVCXPRT& xprt) {
#ifdef SVC_XPRT_FLAG_REMOTE_ADDR_SET
  std::call_once(admission_, [&] {
    atomic_set_uint16_t_bits(&xprt.xp_flags, SVC_XPRT_FLAG_REMOTE_ADDR_SET);
    const svc_xprt_fun_t ask = xprt.xp_dispatch.remote_addr_set_cb;
    is_admitted_ = ask == nullptr || ask(&xprt) == XPRT_IDLE;
  });
#endif
  return is_admitted_;
}

xprt_stat transport::send_reply(svc_req* call) noexcept try {
  request& asked = static_cast<received_call*>(call->rq_xdrs)->call;
  // Even a reply that cannot be sent is encoded, since only the encoder frees a READ's buffers.
  auto encoder = std::make_unique<xdr_encoder>();
  if (!asked || !encode_reply(*call, encoder.get()))
    return XPRT_DIED;
  const bool is_open = asked.connection().is_open();
  message answer = encoder->finish();
  asked.reply(std::move(answer), [memory = std::move(encoder)](const error&) {});
  // On XPRT_DIED, Ganesha gives the reply to a repeat of the call that waits on another connection.
  return is_open ? XPRT_IDLE : XPRT_DIED;
} catch (const std::exception&) {
  return XPRT_DIED;
}

std::size_t transport::calls_in_progress() noexcept { return received_call::count; }

void transport::route_callbacks(CLIENT& handle, const SVCXPRT& xprt, rpcprog_t program,
                                rpcvers_t version) {
  if (xprt.xp_ops->xp_reply == send_reply && !CLNT_FAILURE(&handle))
    new callback_client(handle, of(xprt), program, version); // Its `cl_destroy` deletes it.
}

void transport::send_callback(message call, std::shared_ptr<void> memory) {
  if (!client_.is_open())
    return;
  client_.call(std::move(call), {},
               [self = shared_from_this(), memory = std::move(memory)](const error& failure,
                                                                       const reply& answer) {
                 if (!failure)
                   self->pass_on(answer);
               });
}

/// Hands a callback's reply to libntirpc, as a record (RFC 5531, section 11).
void transport::pass_on(const reply& answer) {
  const message& body = answer.body();
  std::vector<std::byte> record(4 + body.size());
  std::ranges::copy(wire::mark_for(body.size()), record.begin());
  body.copy_to(0, std::span(record).subspan(4));
  if (::send(socket_.get(), record.data(), record.size(), MSG_DONTWAIT | MSG_NOSIGNAL) !=
      std::ssize(record))
    client_.close();
}

/// libntirpc reads the end of the stream, and destroys the SVCXPRT on one of Ganesha's workers.
void transport::on_close(const connection& client, const error& /*cause*/) {
  if (const auto self = std::static_pointer_cast<transport>(client.user_data()))
    ::shutdown(self->socket_.get(), SHUT_RDWR);
}

/// The first step of SVC_DESTROY, which still holds its reference.
void transport::unlink(SVCXPRT* xprt, u_int flags, const char* tag, int line) noexcept {
  transport& self = of(*xprt);
  {
    const std::scoped_lock lock(self.mutex_);
    self.xprt_ = nullptr;
  }
  self.client_.close();
  self.client_.set_user_data(nullptr);
  self.socket_operations_->xp_unlink(xprt, flags, tag, line);
}

/// The last step, after the last reference has gone.
xprt_stat transport::release(SVCXPRT* xprt) noexcept {
  const std::shared_ptr<transport> self = std::move(of(*xprt).self_);
  xprt->xp_ops = self->socket_operations_;
  return xprt->xp_parent->xp_ops->xp_free_user_data(xprt);
}

} // namespace rpcrdma::ganesha
