// SPDX-License-Identifier: BSD-3-Clause
// Only a race makes siw raise the signal, and the soak runs into that. Here a pipe raises it.

#include "fabric/verbs/sigpipe_guard.hpp"
#include "support/catch.hpp"

#include <unistd.h>

#include <array>

namespace rpcrdma::test {
namespace {

volatile std::sig_atomic_t sigpipes_seen = 0;

} // namespace

TEST_CASE("a SIGPIPE is swallowed under the guard, and only there") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  ::close(ends[0]);
  const auto before = std::signal(SIGPIPE, [](int) { sigpipes_seen = sigpipes_seen + 1; });
  const auto write_fails = [&](bool guarded) {
    const fabric::verbs::sigpipe_guard quiet(guarded);
    return ::write(ends[1], "x", 1) < 0;
  };
  CHECK((write_fails(true) && errno == EPIPE));
  CHECK((sigpipes_seen == 0));
  CHECK(write_fails(false));
  CHECK((sigpipes_seen == 1));
  std::ignore = std::signal(SIGPIPE, before);
  ::close(ends[1]);
}

} // namespace rpcrdma::test
