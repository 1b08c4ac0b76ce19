// SPDX-License-Identifier: BSD-3-Clause
#include "conform/harness.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace rpcrdma::conform {
namespace {

std::atomic<bool> interrupt_pending{false};
/// How long a signal, or a condition that no event changes, may go unnoticed.
constexpr duration longest_sleep = std::chrono::milliseconds(20);

endpoint any_loopback_port() { return url("iwarp://127.0.0.1:0").resolve().front(); }

} // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupt_pending = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int each : {SIGINT, SIGTERM, SIGHUP})
    ::sigaction(each, &action, nullptr);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
}

harness::harness(harness_flags flags) : flags_(std::move(flags)), engine_(context_) {}

harness::~harness() = default;

duration harness::timeout() const noexcept {
  return std::chrono::duration_cast<duration>(std::chrono::duration<double>(flags_.timeout));
}

bool harness::wait(const std::function<bool()>& done, std::optional<duration> limit) {
  const auto start = std::chrono::steady_clock::now();
  for (bool late = false;;) {
    if (interrupt_pending.exchange(false))
      throw interrupted();
    if (done())
      return true;
    if (late)
      return false;
    // After the deadline it looks once more, in case it was this process that stood still.
    const duration left = limit.value_or(timeout()) - (std::chrono::steady_clock::now() - start);
    late = left <= duration::zero();
    engine_.run_once(std::clamp(left, duration::zero(), longest_sleep));
  }
}

void harness::pause(duration time) {
  wait([] { return false; }, time);
}

fabric::provider& harness::provider(const url& address) {
  if (!flags_.pcap.empty() && address.scheme != scheme::iwarp)
    throw exception(errc::bad_option,
                    "--pcap needs iwarp://, since a device's packets do not pass through here");
  return fabric::provider_for(fabric::loop_of(engine_), address.scheme);
}

fabric::queue_pair_options harness::pair_options(const link_options& options) const {
  return {.send_size = options.send_size,
          .receive_size = options.receive_size,
          .receives = options.receives,
          .min_receives = std::min(options.receives, 8U),
          .sends = options.sends,
          .registration = options.registration,
          .crc = flags_.crc};
}

std::unique_ptr<link> harness::dial(const url& server, const endpoint& address,
                                    const link_options& options) {
  fabric::provider& fabric = provider(server);
  if (!flags_.pcap.empty() && !server_) {
    recorder_.reset();
    recorder_ = std::make_unique<recorder>(flags_.pcap, any_loopback_port(), address,
                                           recorder::leg::outgoing);
  }
  fabric::queue_pair_options wanted = pair_options(options);
  wanted.exposes = true;
  auto made = std::make_unique<link>(*this, options);
  if (recorder_)
    made->relayed_to_ = address;
  made->pair_ = fabric.connect(recorder_ ? recorder_->front() : address, wanted, *made);
  if (!wait([&] { return made->established_ || made->failure(); }))
    throw exception(errc::timed_out, fmt::format("cannot connect to {}: no answer within {} s",
                                                 server.to_string(), flags_.timeout));
  if (made->established_)
    return made;
  if (const std::string cause = recorder_ ? recorder_->take_refusal() : ""; !cause.empty())
    throw exception(errc::refused,
                    fmt::format("cannot connect to {}: {}", server.to_string(), cause));
  throw exception(made->failure());
}

std::unique_ptr<link> harness::connect(const url& server, const link_options& options) {
  if (server_)
    return dial(server, *server_, options);
  const std::vector<endpoint> addresses = server.resolve();
  for (std::size_t index = 0;; ++index) {
    try {
      std::unique_ptr<link> made = dial(server, addresses[index], options);
      server_ = addresses[index];
      return made;
    } catch (const exception&) {
      if (index + 1 == addresses.size())
        throw;
    }
  }
}

url harness::listen(const url& address, const peer_filter& admits) {
  const bool records = !flags_.pcap.empty();
  const endpoint local = address.resolve().front();
  // Behind the recorder every peer seems to be this host, so the recorder has to do the asking.
  listener_ = provider(address).listen(
      records ? any_loopback_port() : local, {},
      [this, records, admits](std::unique_ptr<fabric::connect_request> request) {
        if (records || !admits || admits(request->peer()))
          connect_requests_.push_back(std::move(request));
      });
  if (records)
    recorder_ = std::make_unique<recorder>(flags_.pcap, local, listener_->local(),
                                           recorder::leg::incoming, admits);
  url real = address;
  real.port = (records ? recorder_->front() : listener_->local()).port();
  return real;
}

std::unique_ptr<link> harness::accept(const link_options& options, std::optional<duration> limit) {
  if (!wait([this] { return has_connect_request(); }, limit))
    return nullptr;
  const std::unique_ptr<fabric::connect_request> request = std::move(connect_requests_.front());
  connect_requests_.pop_front();
  auto made = std::make_unique<link>(*this, options);
  made->pair_ = request->accept(fabric::loop_of(engine_), pair_options(options), *made);
  if (!wait([&] { return made->established_ || made->failure(); }))
    made->close();
  return made;
}

void harness::finish_recording() {
  if (recorder_)
    recorder_->finish();
}

} // namespace rpcrdma::conform
