// SPDX-License-Identifier: BSD-3-Clause
//
// The SVCXPRT. Like libtirpc's datagram transport, one handle serves every peer, and describes the
// request in hand. `svc_getreq_common` calls `xp_recv`, authenticates, dispatches, and then calls
// `xp_stat`; so a request is in hand from the first of those to the last.
#include "tirpc/engine_thread.hpp"
#include "tirpc/request_queue.hpp"
#include "tirpc/xdr_stream.hpp"

#include <rpc/svc_mt.h>

#include <condition_variable>
#include <optional>

namespace rpcrdma::tirpc {
namespace {

/// Counts the replies that have not gone yet.
class reply_tally {
public:
  void add(int change) {
    const std::scoped_lock lock(mutex_);
    count_ += change;
    if (count_ == 0)
      none_.notify_all();
  }
  void wait_for_none(std::chrono::milliseconds limit) {
    std::unique_lock lock(mutex_);
    none_.wait_for(lock, limit, [this] { return count_ == 0; });
  }

private:
  std::mutex mutex_;
  std::condition_variable none_;
  int count_ = 0;
};

class service {
public:
  service(const url& address, const settings& wanted);
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  ~service();

  SVCXPRT* handle() noexcept { return &handle_; }

private:
  /// How many requests to serve before the loop's other transports get their turn.
  static constexpr unsigned batch = 8;

  static service& of(SVCXPRT* handle) noexcept { return *static_cast<service*>(handle->xp_p1); }
  template <auto step, class... Args>
  static bool_t attempt(SVCXPRT* handle, Args... args) noexcept {
    bool succeeded = false;
    c::guarded([&] { succeeded = (of(handle).*step)(args...); });
    return succeeded ? TRUE : FALSE;
  }

  void fill_handle();
  bool receive(rpc_msg* call);
  void describe_caller();
  bool decode_arguments(xdrproc_t routine, void* arguments);
  bool send_reply(rpc_msg* answer);
  bool encode_reply(XDR* stream, rpc_msg answer);
  buffer reply_memory(std::size_t size);
  xprt_stat end_request() noexcept;
  void warn(std::string_view what) const;

  SVCXPRT handle_{};
  SVCXPRT_EXT extension_{};
  std::string url_;
  std::string netid_;
  transport_address local_;
  transport_address caller_;

  request_queue queue_;
  reply_tally unsent_;
  engine_thread thread_;
  std::optional<server> server_; ///< The engine thread's.

  request current_;
  std::optional<xdr_decoder> decoder_; ///< Over `current_`.
  unsigned served_ = 0;
};

service::service(const url& address, const settings& wanted) : thread_(wanted.owner) {
  thread_.invoke([&] {
    try {
      server_.emplace(
          thread_.driver(), address, [this](request call) { queue_.push(std::move(call)); },
          server_options{.transport = wanted.transport});
      fill_handle();
    } catch (...) {
      server_.reset();
      throw;
    }
  });
  xprt_register(&handle_);
}

service::~service() {
  xprt_unregister(&handle_);
  // On TCP a reply is with the kernel once it is sent, and a server may then leave at once.
  unsent_.wait_for_none(std::chrono::seconds(1));
  c::guarded([this] { thread_.invoke([this] { server_.reset(); }); });
}

void service::fill_handle() {
  static constexpr struct SVCXPRT::xp_ops operations{
      .xp_recv = attempt<&service::receive>,
      .xp_stat = [](SVCXPRT* handle) { return of(handle).end_request(); },
      .xp_getargs = attempt<&service::decode_arguments>,
      .xp_reply = attempt<&service::send_reply>,
      .xp_freeargs = [](SVCXPRT*, xdrproc_t routine,
                        void* arguments) { return free_decoded(routine, arguments); },
      .xp_destroy = [](SVCXPRT* handle) { delete &of(handle); },
  };
  static constexpr struct SVCXPRT::xp_ops2 controls{
      .xp_control = [](SVCXPRT*, u_int, void*) -> bool_t { return FALSE; }};

  const endpoint local = server_->address().resolve().front();
  url_ = server_->address().to_string();
  netid_ = netid_of(local);
  local_ = transport_address(local);

  handle_.xp_fd = queue_.descriptor();
  handle_.xp_port = local.port();
  handle_.xp_ops = &operations;
  handle_.xp_ops2 = &controls;
  handle_.xp_tp = url_.data();
  handle_.xp_netid = netid_.data();
  handle_.xp_ltaddr = local_.view();
  handle_.xp_p1 = this;
  handle_.xp_p3 = &extension_;
}

bool service::receive(rpc_msg* call) {
  decoder_.reset();
  current_ = queue_.pop();
  if (!current_)
    return false;
  describe_caller();
  extension_.xp_auth = {};

  // libtirpc keeps one security context in a handle, which here all peers would share.
  if (current_.header().credential.flavor == wire::auth_flavor::gss) {
    warn("uses RPCSEC_GSS, which the libtirpc adapter does not carry");
    svcerr_auth(&handle_, AUTH_REJECTEDCRED);
    return false;
  }
  return xdr_callmsg(decoder_.emplace(current_.body()).stream(), call) != FALSE;
}

void service::describe_caller() {
  const endpoint& peer = current_.connection().info().peer;
  caller_ = transport_address(peer);
  handle_.xp_rtaddr = caller_.view();
  handle_.xp_raddr = {};
  std::memcpy(&handle_.xp_raddr, peer.data(), peer.size());
  handle_.xp_addrlen = static_cast<int>(peer.size());
}

bool service::decode_arguments(xdrproc_t routine, void* arguments) {
  if (!decoder_)
    return false;
  SVCAUTH* auth = &extension_.xp_auth;
  XDR* stream = decoder_->stream();
  return (auth->svc_ah_ops == nullptr
              ? routine(stream, arguments)
              : SVCAUTH_UNWRAP(auth, stream, routine, static_cast<char*>(arguments))) != FALSE;
}

bool service::send_reply(rpc_msg* answer) {
  if (!current_)
    return false;
  answer->rm_xid = current_.header().xid;
  xdr_encoder encoder([this](std::size_t size) { return reply_memory(size); });
  if (!encode_reply(encoder.stream(), *answer))
    return false; // The request stays in hand, for the `svcerr_systemerr` that follows.

  decoder_.reset();
  current_.reply(encoder.finish(), [this](const error&) { unsent_.add(-1); });
  unsent_.add(1);
  return true;
}

bool service::encode_reply(XDR* stream, rpc_msg answer) {
  SVCAUTH* auth = &extension_.xp_auth;
  if (answer.rm_reply.rp_stat != MSG_ACCEPTED || answer.acpted_rply.ar_stat != SUCCESS ||
      auth->svc_ah_ops == nullptr)
    return xdr_replymsg(stream, &answer) != FALSE;

  auto& results = answer.acpted_rply.ar_results;
  const xdrproc_t routine = std::exchange(results.proc, xdr_routine(xdr_void));
  return xdr_replymsg(stream, &answer) != FALSE &&
         SVCAUTH_WRAP(auth, stream, routine, results.where) != FALSE;
}

buffer service::reply_memory(std::size_t size) {
  try {
    return current_.reply_buffer(size);
  } catch (const exception&) {
    return {};
  }
}

xprt_stat service::end_request() noexcept {
  bool more = false;
  c::guarded([&] {
    decoder_.reset();
    if (current_)
      warn("got no reply, so its connection is closed: credits return only in replies");
    current_ = {};
    more = ++served_ % batch != 0 && !queue_.empty();
  });
  return more ? XPRT_MOREREQS : XPRT_IDLE;
}

void service::warn(std::string_view what) const {
  const wire::call_header& call = current_.header();
  thread_.log(log_level::warning, "a call from " + current_.connection().info().peer.to_string() +
                                      " to procedure " + std::to_string(call.procedure) +
                                      " of program " + std::to_string(call.program) + " " +
                                      std::string(what));
}

} // namespace

extern "C" RPCRDMA_API SVCXPRT* rpcrdma_svc_create(const char* url,
                                                   const rpcrdma_tirpc_options* options) {
  SVCXPRT* handle = nullptr;
  c::guarded([&] {
    handle = (new service(c::required_text(url, "the URL"), settings(options)))->handle();
  });
  return handle;
}

} // namespace rpcrdma::tirpc
