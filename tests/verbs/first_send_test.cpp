// SPDX-License-Identifier: BSD-3-Clause

#include "support/catch.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <cstdlib>
#include <thread>

namespace rpcrdma::test {

// The race needs a server that accepts while its client runs, and even then is seldom lost.
TEST_CASE("on siw, a call that leaves as the connection comes up is answered", "[.][lab]") {
  const char* host = std::getenv("SIW_ADDR");
  REQUIRE(host != nullptr);
  context shared;
  engine serving(shared);
  const server listener(serving, std::string(host) + ":0",
                        [](request call) { call.reply(call.start_reply()); });
  std::thread thread([&] { serving.run(); });

  engine calling(shared);
  error failure;
  int rounds = 0;
  for (; rounds < 100 && !failure; ++rounds) {
    client caller(calling, listener.address(), {.transport = {.credits = 2}});
    caller.call(caller.start_call(1, 1, 0), {.timeout = std::chrono::seconds(5)},
                [&](const error& outcome, const reply& /*answer*/) {
                  failure = outcome;
                  calling.stop();
                });
    calling.run();
  }
  serving.stop();
  thread.join();
  CAPTURE(rounds, failure.detail());
  CHECK_FALSE(failure);
}

} // namespace rpcrdma::test
