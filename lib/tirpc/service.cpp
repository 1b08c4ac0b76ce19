// SPDX-License-Identifier: BSD-3-Clause
//
// The SVCXPRT. Like libtirpc's datagram transport, one handle serves every peer, and describes the
// request in hand. `svc_getreq_common` calls `xp_recv`, authenticates, dispatches, and then calls
// `xp_stat`; so a request is in hand from the first of those to the last.
#include "rpcbind/entry.hpp"
#include "tirpc/call_source.hpp"
#include "tirpc/rdma_url.hpp"
#include "tirpc/xdr_stream.hpp"

#include <rpc/rpc_com.h>
#include <rpc/svc_mt.h>

#include <algorithm>
#include <filesystem>
#include <optional>

namespace rpcrdma::tirpc {
namespace {

/// librdmacm opens a device once for each process, and a child of a fork can use neither that one
/// nor a new one.
bool has_opened_device() {
  std::error_code ignored;
  return std::ranges::any_of(
      std::filesystem::directory_iterator("/proc/self/fd", ignored), [&](const auto& entry) {
        return std::filesystem::read_symlink(entry, ignored).parent_path() == "/dev/infiniband";
      });
}

std::unique_ptr<call_source> listen_on(const url& address, const settings& wanted) {
  if (wanted.has_own_objects || (address.scheme == scheme::rdma && has_opened_device()))
    return serve_on_thread(address, wanted);
  return serve_in_helper(address, wanted);
}

class service {
public:
  service(url address, settings wanted);
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  ~service();

  SVCXPRT* handle() noexcept { return &handle_; }

private:
  static service& of(SVCXPRT* handle) noexcept { return *static_cast<service*>(handle->xp_p1); }
  template <auto step, class... Args>
  static bool_t attempt(SVCXPRT* handle, Args... args) noexcept {
    bool succeeded = false;
    c::guarded([&] { succeeded = (of(handle).*step)(args...); });
    return succeeded ? TRUE : FALSE;
  }

  void fill_handle(const url& address);
  bool receive(rpc_msg* call);
  void describe_caller();
  bool decode_arguments(xdrproc_t routine, void* arguments);
  bool send_reply(rpc_msg* answer);
  bool encode_reply(XDR* stream, rpc_msg answer);
  xprt_stat end_request() noexcept;
  void warn_once(bool& has_warned, std::string_view what) const;

  SVCXPRT handle_{};
  SVCXPRT_EXT extension_{};
  std::string url_;
  std::string netid_;
  transport_address local_;
  transport_address caller_;

  settings settings_;
  std::unique_ptr<call_source> source_;

  call_source::call current_;          ///< Its body is null while no request is in hand.
  wire::call_header header_;           ///< Of `current_`.
  std::optional<xdr_decoder> decoder_; ///< Over `current_`.
  bool has_warned_of_gss_ = false;
  bool has_warned_of_silence_ = false;
};

service::service(url address, settings wanted)
    : settings_(std::move(wanted)), source_(listen_on(address, settings_)) {
  // `xprt_register` drops such a descriptor without a word, and no call would ever be served.
  if (const int limit = _rpc_dtablesize(); source_->descriptor() >= limit)
    throw exception(errc::unsupported, "cannot serve " + address.to_string() + " on descriptor " +
                                           std::to_string(source_->descriptor()) +
                                           ": libtirpc polls only descriptors below " +
                                           std::to_string(limit) +
                                           ", which was RLIMIT_NOFILE when it was first used");
  address.port = source_->port();
  fill_handle(address);
  xprt_register(&handle_);
}

service::~service() { xprt_unregister(&handle_); }

void service::fill_handle(const url& address) {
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

  const endpoint local = address.resolve().front();
  url_ = address.to_string();
  netid_ = rpcbind::netid_of(local);
  local_ = transport_address(local);

  handle_.xp_fd = source_->descriptor();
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
  if (const error failure = failure_of([this] { current_ = source_->take(); })) {
    settings_.log(log_level::error, url_ + " is no longer served: " + failure.detail());
    xprt_unregister(&handle_); // Or its descriptor would keep the loop from ever sleeping.
    return false;
  }
  if (current_.body == nullptr)
    return false;
  std::ignore = wire::decode(current_.body->part(0), header_); // The library has checked it.
  describe_caller();
  extension_.xp_auth = {};

  // libtirpc keeps one security context in a handle, which here all peers would share.
  if (header_.credential.flavor == wire::auth_flavor::gss) {
    warn_once(has_warned_of_gss_, "uses RPCSEC_GSS, which the libtirpc adapter does not carry");
    svcerr_auth(&handle_, AUTH_REJECTEDCRED);
    return false;
  }
  return xdr_callmsg(decoder_.emplace(reader(*current_.body)).stream(), call) != FALSE;
}

void service::describe_caller() {
  const endpoint& peer = current_.peer;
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
  if (current_.body == nullptr)
    return false;
  answer->rm_xid = header_.xid;
  message rpc_reply;
  xdr_encoder encoder(
      rpc_reply, [&](std::size_t size) { return source_->reply_memory(rpc_reply.size(), size); });
  if (!encode_reply(encoder.stream(), *answer))
    return false; // The request stays in hand, for the `svcerr_systemerr` that follows.

  encoder.finish();
  decoder_.reset();
  source_->reply(std::move(rpc_reply));
  current_ = {};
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

xprt_stat service::end_request() noexcept {
  decoder_.reset();
  // Only a reply returns the call's credit. Without one, the client would run out of credits, or
  // have to close the connection under its other calls.
  if (std::exchange(current_.body, nullptr) != nullptr)
    c::guarded([this] {
      warn_once(has_warned_of_silence_, "got no reply from its routine, and so gets SYSTEM_ERR");
      source_->reply(message(
          wire::reply_header{.xid = header_.xid, .accepted = wire::accept_status::system_error}));
    });
  return source_->has_more() ? XPRT_MOREREQS : XPRT_IDLE;
}

/// A peer can make such calls at will, and must not be able to flood the log.
void service::warn_once(bool& has_warned, std::string_view what) const {
  if (!std::exchange(has_warned, true))
    settings_.log(log_level::warning, "a call from " + current_.peer.to_string() +
                                          " to procedure " + std::to_string(header_.procedure) +
                                          " of program " + std::to_string(header_.program) + " " +
                                          std::string(what) +
                                          ". Further such calls are not logged");
}

} // namespace

extern "C" RPCRDMA_API SVCXPRT* rpcrdma_svc_create(const char* url,
                                                   const rpcrdma_tirpc_options* options) {
  SVCXPRT* handle = nullptr;
  c::guarded([&] { handle = (new service(rdma_url(url), settings(options)))->handle(); });
  return handle;
}

} // namespace rpcrdma::tirpc
