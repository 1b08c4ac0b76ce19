// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A libtirpc service on TCP and on iwarp:// at once, in a loop of its own over `svc_pollfd`.

#include "support/catch.hpp"
#include "tirpc/xdr_stream.hpp"

#include <rpcrdma/address.hpp>
#include <rpcrdma/tirpc.h>

#include <poll.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

namespace tirpc_test {

using rpcrdma::tirpc::xdr_routine;

inline constexpr rpcprog_t program = 0x20004954;
inline constexpr timeval patience{.tv_sec = 20, .tv_usec = 0};
enum procedure : rpcproc_t {
  null,
  echo,
  who,
  weak,
  broken,
  bad_result,
  silent,
  slow,
  patched,
  large,
  too_large
};
inline constexpr std::size_t large_size = 1U << 20U;

inline bool_t xdr_text(XDR* stream, std::string* text) {
  auto length = static_cast<u_int>(text->size());
  if (xdr_u_int(stream, &length) == FALSE || length > (4U << 20U))
    return FALSE;
  text->resize(length);
  return xdr_opaque(stream, text->data(), length);
}

inline bool_t xdr_never(XDR*, void*) { return FALSE; }

/// Writes a text's length after its content, as hand-written XDR does.
inline bool_t xdr_patched(XDR* stream, void*) {
  u_int length = 0;
  std::string content = "patched!";
  const u_int start = XDR_GETPOS(stream);
  if (xdr_u_int(stream, &length) == FALSE || xdr_opaque(stream, content.data(), 8) == FALSE)
    return FALSE;
  const u_int end = XDR_GETPOS(stream);
  length = end - start - 4;
  return XDR_SETPOS(stream, start) && xdr_u_int(stream, &length) && XDR_SETPOS(stream, end);
}

inline std::string describe_caller(const svc_req& request) {
  SVCXPRT* transport = request.rq_xprt;
  const netbuf* address = svc_getrpccaller(transport);
  const rpcrdma::endpoint caller(*static_cast<const sockaddr*>(address->buf));
  int type = 0;
  socklen_t size = sizeof type;
  getsockopt(transport->xp_fd, SOL_SOCKET, SO_TYPE, &type, &size);

  std::string text = caller.host() + " of " + std::to_string(address->len) + " bytes" +
                     (type == SOCK_STREAM ? ", stream" : "");
  if (request.rq_cred.oa_flavor == AUTH_SYS) {
    const auto& user = *static_cast<const authunix_parms*>(request.rq_clntcred);
    text += ", " + std::to_string(user.aup_uid) + "@" + user.aup_machname + " in " +
            std::to_string(user.aup_gid) + " and " + std::to_string(user.aup_gids[1]);
  }
  return text;
}

inline void dispatch(svc_req* request, SVCXPRT* transport) {
  static std::string text;
  switch (request->rq_proc) {
  case slow:
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    [[fallthrough]];
  case null:
    svc_sendreply(transport, xdr_routine(xdr_void), nullptr);
    break;
  case echo:
    if (svc_getargs(transport, xdr_routine(xdr_text), &text) == FALSE)
      svcerr_decode(transport);
    else
      svc_sendreply(transport, xdr_routine(xdr_text), &text);
    std::ranges::fill(text, '?'); // The results' buffer is the server's again.
    break;
  case who:
    text = describe_caller(*request);
    svc_sendreply(transport, xdr_routine(xdr_text), &text);
    break;
  case patched:
    svc_sendreply(transport, xdr_routine(xdr_patched), nullptr);
    break;
  case large:
  case too_large:
    text.assign(request->rq_proc == large ? large_size : 3 * large_size, 'x');
    svc_sendreply(transport, xdr_routine(xdr_text), &text);
    break;
  case weak:
    svcerr_weakauth(transport);
    break;
  case bad_result:
    if (svc_sendreply(transport, xdr_routine(xdr_never), nullptr) != FALSE)
      break;
    [[fallthrough]];
  case broken:
    svcerr_systemerr(transport);
    break;
  case silent:
    break;
  default:
    svcerr_noproc(transport);
  }
}

struct client_deleter {
  void operator()(CLIENT* handle) const { clnt_destroy(handle); }
};
using client = std::unique_ptr<CLIENT, client_deleter>;

/// Where a handle's engine runs. With a context of the server's own, that is on a thread.
enum class place { thread, helper };

class service {
public:
  /// Has the test run once in each place.
  explicit service(const std::string& host = "127.0.0.1",
                   void (*serve)(svc_req*, SVCXPRT*) = dispatch, rpcprog_t served = program)
      : service(GENERATE(place::thread, place::helper), host, serve, served) {}
  /// The log and the counters are those of the clients, and of a server on a thread.
  explicit service(place where, const std::string& host = "127.0.0.1",
                   void (*serve)(svc_req*, SVCXPRT*) = dispatch, rpcprog_t served = program)
      : program_(served) {
    std::signal(SIGPIPE, SIG_IGN);
    const rpcrdma_context_options logging{sizeof logging, 0, keep_line, this};
    REQUIRE(rpcrdma_context_create(&logging, &options.context) == 0);
    rdma = rpcrdma_svc_create(("iwarp://" + host + ":0").c_str(),
                              where == place::thread ? &options : nullptr);
    INFO(rpcrdma_last_error()->detail);
    REQUIRE(rdma != nullptr);

    const rpcrdma::endpoint local = rpcrdma::url(host + ":0").resolve().front();
    const int listener = socket(local.data()->sa_family, SOCK_STREAM, 0);
    REQUIRE(bind(listener, local.data(), local.size()) == 0);
    REQUIRE(listen(listener, 8) == 0);
    tcp_ = svc_vc_create(listener, 0, 0);
    for (SVCXPRT* each : {rdma, tcp_})
      for (const rpcvers_t version : {3U, 4U})
        REQUIRE(svc_reg(each, program_, version, serve, nullptr));
    resume();
  }
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  ~service() {
    stop();
    serve_ready(0); // TCP connections end when they are seen to have closed.
    svc_destroy(tcp_);
    rpcrdma_context_destroy(options.context);
  }

  void pause() { loop_ = {}; }
  void resume() {
    loop_ = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested())
        serve_ready(5);
    });
  }
  void stop() {
    pause();
    if (SVCXPRT* handle = std::exchange(rdma, nullptr))
      svc_destroy(handle);
  }

  client connect(bool by_rdma = true) {
    const int family = static_cast<const sockaddr*>(tcp_->xp_ltaddr.buf)->sa_family;
    client handle(by_rdma ? rpcrdma_clnt_create(rdma->xp_tp, program_, 3, &options)
                          : clnt_vc_create(socket(family, SOCK_STREAM, 0), &tcp_->xp_ltaddr,
                                           program_, 3, 0, 0));
    REQUIRE(handle);
    REQUIRE(clnt_control(handle.get(), CLSET_FD_CLOSE, nullptr));
    return handle;
  }

  std::uint64_t count(const char* name) const {
    std::uint64_t value = 0;
    REQUIRE(rpcrdma_context_count(options.context, name, &value) == 0);
    return value;
  }

  bool logged(std::string_view words) {
    const std::scoped_lock lock(mutex_);
    return log_.find(words) != std::string::npos;
  }

  rpcrdma_tirpc_options options{sizeof options, nullptr, nullptr, 0, 0};
  SVCXPRT* rdma = nullptr;
  std::atomic<bool> log_throws = false;

  static void serve_ready(int timeout_ms) {
    std::vector<pollfd> watched(svc_pollfd, svc_pollfd + svc_max_pollfd);
    if (const int ready = poll(watched.data(), watched.size(), timeout_ms); ready > 0)
      svc_getreq_poll(watched.data(), ready);
  }

private:
  static void keep_line(void* user, int, const char* line) {
    auto& self = *static_cast<service*>(user);
    const std::scoped_lock lock(self.mutex_);
    self.log_ += line;
    if (self.log_throws)
      throw std::runtime_error("thrown by the log hook");
  }

  rpcprog_t program_;
  SVCXPRT* tcp_ = nullptr;
  std::mutex mutex_;
  std::string log_;
  std::jthread loop_;
};

/// Calls with a text, or with nothing, and replaces the text with the result.
inline rpc_err call(const client& handle, rpcproc_t procedure, std::string* text = nullptr,
                    timeval timeout = patience) {
  const xdrproc_t routine = text != nullptr ? xdr_routine(xdr_text) : xdr_routine(xdr_void);
  rpc_err status{};
  const clnt_stat result =
      clnt_call(handle.get(), procedure, routine, text, routine, text, timeout);
  clnt_geterr(handle.get(), &status);
  CHECK(status.re_status == result);
  return status;
}

} // namespace tirpc_test
