// SPDX-License-Identifier: BSD-3-Clause
#include "lookup/resolver.hpp"

#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

rpcrdma::test::resolver_state& rpcrdma::test::resolver() {
  static constinit resolver_state only;
  return only;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" [[gnu::visibility("default")]] int getaddrinfo(const char* host, const char* service,
                                                          const addrinfo* hints, addrinfo** found) {
  static auto* const real =
      reinterpret_cast<decltype(getaddrinfo)*>(dlsym(RTLD_NEXT, "getaddrinfo"));
  rpcrdma::test::resolver_state& state = rpcrdma::test::resolver();
  ++state.calls;
  sigset_t blocked{};
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  if (gettid() != getpid() && sigismember(&blocked, SIGTERM) == 0)
    state.took_signals = true;

  if (host == std::string_view(rpcrdma::test::host_name)) {
    for (++state.waiting; state.hangs;)
      usleep(1000);
    host = state.address;
    --state.waiting;
    if (host == nullptr)
      return EAI_AGAIN;
  }
  addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  return real(host, service, &numeric, found);
}
