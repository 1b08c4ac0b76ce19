// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/loopback.hpp"

#include "common/network.hpp"
#include "fabric/interface.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::doctor {

void run_engine(engine& driver, const condition& done, std::chrono::milliseconds limit) {
  using clock = std::chrono::steady_clock;
  for (const auto deadline = clock::now() + limit; !done() && clock::now() < deadline;)
    driver.run_once(std::max(deadline - clock::now(), clock::duration::zero()));
}

loopback::loopback(loopback_options options)
    : options_(std::move(options)), context_(options_.context) {
  options_.on_engine(engine_);
  begin("looking up " + options_.address.host);
  const endpoint local = options_.address.resolve().front();
  if (std::ranges::all_of(cli::address_bytes(local),
                          [](std::byte each) { return each == std::byte{0}; }))
    throw exception(errc::bad_option,
                    fmt::format("{} is a wildcard, which names no device: give the IP address of "
                                "the one to test",
                                options_.address.host));
  options_.address.host = local.host();
}

void loopback::require_local() {
  begin("listening on " + options_.address.to_string());
  std::ignore = try_listening(options_.address.port);
}

void loopback::begin(std::string step) {
  step_ = std::move(step);
  if (options_.on_step)
    options_.on_step(step_);
}

void loopback::wait(const condition& done) {
  if (options_.on_step)
    options_.on_step(step_);
  options_.run(engine_, done, options_.limit);
  if (!done())
    throw exception(errc::timed_out, fmt::format("no answer in {} ms", options_.limit.count()));
}

endpoint loopback::expect_connection() { return expected_.emplace(try_listening(0)); }

// The bytes are compared, because the two ends may write a link-local address's scope differently.
bool loopback::admits(const endpoint& peer) const {
  return expected_ && peer.port() == expected_->port() &&
         std::ranges::equal(cli::address_bytes(peer), cli::address_bytes(*expected_));
}

endpoint loopback::try_listening(std::uint16_t port) {
  url wanted = options_.address;
  wanted.port = port;
  wanted.port = fabric::provider_for(fabric::loop_of(engine_), wanted.scheme)
                    .listen(wanted.resolve().front(), {}, [](auto) {})
                    ->local()
                    .port();
  return wanted.resolve().front();
}

void keep_cause(error& kept, const error& latest) {
  if (latest && (!kept || (kept == errc::connection_lost && latest != errc::connection_lost)))
    kept = latest;
}

} // namespace rpcrdma::doctor
