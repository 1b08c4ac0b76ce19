// SPDX-License-Identifier: BSD-3-Clause
//
// librpcrdma-ganesha.so is loaded ahead of libntirpc, and so Ganesha calls these five functions in
// place of libntirpc's. Each passes the call on unchanged, and notes what the module needs from it.
// Until `svc_init` has found the libntirpc that the module was built for, none of them looks into a
// structure.
#include "ganesha/module/daemon.hpp"
#include "ganesha/module/service.hpp"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <dlfcn.h>

#include <cstdlib>

namespace rpcrdma::ganesha {
namespace {

/// Ganesha starts and stops from one thread at a time. The service is a plain pointer, so that it
/// is not destroyed under Ganesha's workers if the process calls `exit`.
host learnt;
service* rdma = nullptr;

template <class Function> Function* original(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void decline(std::string_view why) {
  log(log_level::warning, fmt::format("no RDMA, and TCP goes on: {}", why));
}

/// Each release of libntirpc names its symbols' version after itself. One that was built with its
/// own RDMA has more fields in its structures than its headers show.
bool knows_libntirpc() {
  if (dlvsym(RTLD_NEXT, "svc_init", "NTIRPC_" NTIRPC_VERSION) == nullptr)
    decline("this module was built for libntirpc " NTIRPC_VERSION ", and Ganesha has another");
  else if (dlsym(RTLD_NEXT, "rpc_rdma_ncreatef") != nullptr)
    decline("this libntirpc was built with its own RDMA, which changes its structures");
  else
    return true;
  return false;
}

settings settings_from_environment() {
  const char* const options = std::getenv(options_variable); // NOLINT(concurrency-mt-unsafe)
  settings config;
  CLI::App app;
  add_settings(app, config);
  try {
    app.parse(options != nullptr ? options : "");
  } catch (const CLI::ParseError& failure) {
    throw exception(errc::bad_option, fmt::format("{}: {}", options_variable, failure.what()));
  }
  const log_level least = app.count("--verbose") != 0 ? log_level::debug : log_level::warning;
  config.transport.context.log = [least](log_level level, std::string_view line) {
    if (level >= least)
      log(level, line);
  };
  return config;
}

void start(SVCXPRT& listener, int socket) {
  learnt.listener = &listener;
  // Options that a packager can set, such as HAVE_BLKIN, would move these fields.
  if (listener.xp_fd != socket || listener.xp_type != XPRT_TCP_RENDEZVOUS) {
    decline("this libntirpc was built with other options than its headers show");
    return;
  }
  try {
    rdma = new service(learnt, settings_from_environment());
    SVC_REF(&listener, SVC_REF_FLAG_NONE);
  } catch (const std::exception& failure) {
    decline(failure.what());
  }
}

} // namespace
} // namespace rpcrdma::ganesha

using namespace rpcrdma::ganesha;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

RPCRDMA_API bool svc_init(svc_init_params* parameters) {
  if (is_in_ganesha() && knows_libntirpc())
    learnt.allocate_request = parameters->alloc_cb;
  return original(svc_init, "svc_init")(parameters);
}

/// Ganesha makes its listener for NFS first, and then those for MOUNT and the rest.
RPCRDMA_API SVCXPRT* svc_vc_ncreatef(int socket, u_int send_size, u_int receive_size,
                                     std::uint32_t flags) {
  SVCXPRT* const listener =
      original(svc_vc_ncreatef, "svc_vc_ncreatef")(socket, send_size, receive_size, flags);
  if (listener != nullptr && learnt.allocate_request != nullptr && learnt.listener == nullptr)
    start(*listener, socket);
  return listener;
}

RPCRDMA_API bool svc_reg(SVCXPRT* xprt, rpcprog_t program, rpcvers_t version,
                         void (*dispatch)(svc_req*), const netconfig* network) {
  const bool is_registered =
      original(svc_reg, "svc_reg")(xprt, program, version, dispatch, network);
  if (is_registered && rdma != nullptr && xprt == learnt.listener)
    rdma->advertise(program, version);
  return is_registered;
}

RPCRDMA_API CLIENT* clnt_vc_ncreate_svc(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version,
                                        std::uint32_t flags) {
  CLIENT* const handle =
      original(clnt_vc_ncreate_svc, "clnt_vc_ncreate_svc")(xprt, program, version, flags);
  if (rdma != nullptr)
    transport::route_callbacks(*handle, *xprt, program, version);
  return handle;
}

RPCRDMA_API int svc_shutdown(u_long flags) {
  if (rdma != nullptr) {
    rdma->stop_serving();
    SVC_RELEASE(learnt.listener, SVC_RELEASE_FLAG_NONE);
  }
  const int status = original(svc_shutdown, "svc_shutdown")(flags); // It waits for the workers.
  delete std::exchange(rdma, nullptr);
  return status;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
