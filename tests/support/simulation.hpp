// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Two hosts on the simulator, and a peer that keeps to no rule. The campaign and the fuzzers share
// them, so nothing here needs Catch2.

#include "engine/access.hpp"
#include "fabric/fabric.hpp"
#include "simulator/network.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <algorithm>
#include <deque>
#include <functional>

namespace rpcrdma::test {

struct simulation {
  struct host {
    host(sim::network& network, std::size_t budget) : context({.memory = budget}) {
      network.attach(engine.emplace(context));
    }
    [[nodiscard]] detail::event_loop& loop() { return detail::access::loop(*engine); }
    [[nodiscard]] fabric::provider& fabric() { return fabric::provider_for(loop(), scheme::rdma); }

    rpcrdma::context context;
    std::optional<rpcrdma::engine> engine;
  };

  simulation(std::uint64_t seed, const sim::options& device, std::size_t client_budget,
             std::size_t server_budget)
      : network(seed, device), client(network, client_budget), server(network, server_budget) {}

  void step(std::size_t most) {
    while (most-- != 0 && network.step()) {
    }
  }

  /// Ends both engines, once all that was made on them has gone. Returns what was misused or has
  /// leaked, or nothing.
  [[nodiscard]] std::string close() {
    client.engine.reset();
    server.engine.reset();
    if (!network.violations().empty())
      return "the adapter was misused: " + network.violations().front();
    for (const host* each : {&client, &server})
      if (each->context.count("memory_in_use_bytes") != 0 ||
          each->context.count("memory_registered_bytes") != 0)
        return "pool memory or a registration leaked";
    return network.live().total() != 0 ? "a device object leaked" : "";
  }

  sim::network network;
  host client;
  host server;
};

/// A bare queue pair, on which anything may be posted at any time.
class unruly_peer final : public fabric::queue_pair_events, private fabric::completion {
public:
  using send_handler = std::function<void(std::span<const std::byte>)>;
  static constexpr fabric::queue_pair_options roomy{
      .send_size = 2048, .receive_size = 2048, .receives = 40, .min_receives = 2, .sends = 200};

  explicit unruly_peer(std::vector<std::byte> private_data, send_handler on_send = {})
      : private_data_(std::move(private_data)), on_send_(std::move(on_send)) {}
  unruly_peer(const unruly_peer&) = delete;
  unruly_peer& operator=(const unruly_peer&) = delete;
  ~unruly_peer() { pair_.reset(); }

  void connect(simulation::host& home, const url& server) {
    fabric::queue_pair_options options = roomy;
    options.exposes = true;
    pair_ = home.fabric().connect(server.resolve().front(), options, *this);
  }
  void accept(simulation::host& home, fabric::connect_request& request) {
    pair_ = request.accept(home.loop(), roomy, *this);
  }
  [[nodiscard]] bool is_open() const noexcept { return established_ && !failed_; }
  [[nodiscard]] bool has_failed() const noexcept { return failed_; }

  // Each of these does nothing unless it is open, and the memory can be pinned.

  void send(std::span<const std::byte> bytes, std::optional<wire::remote_key> invalidate = {}) {
    if (is_open())
      std::ranges::copy(bytes, pair_->send(bytes.size(), invalidate, this));
  }
  wire::segment expose(const buffer& memory, fabric::use purpose) {
    return pin(memory, purpose) ? pair_->expose(pins_.back().second) : wire::segment();
  }
  void write(const buffer& source, wire::segment to) {
    to.length = std::uint32_t(source.size());
    if (pin(source, fabric::use::local))
      pair_->write(pins_.back().second, 0, to, this);
  }
  void read(const buffer& sink, wire::segment from) {
    from.length = std::uint32_t(sink.size());
    if (pin(sink, fabric::use::read_sink))
      pair_->read(pins_.back().second, 0, from, this);
  }

private:
  bool pin(const buffer& memory, fabric::use purpose) {
    return is_open() && !memory.empty() &&
           !pair_->pin_memory(memory, purpose, pins_.emplace_back(memory, fabric::pin()).second);
  }

  std::vector<std::byte> on_prepared() override { return private_data_; }
  void on_established(std::span<const std::byte> /*private_data*/) override { established_ = true; }
  void on_receive(std::span<const std::byte> bytes,
                  std::optional<wire::remote_key> /*invalidated*/) override {
    if (on_send_)
      on_send_(bytes);
  }
  void on_failure(error /*cause*/) override { failed_ = true; }
  void on_complete() override {}

  std::vector<std::byte> private_data_;
  send_handler on_send_;
  std::deque<std::pair<buffer, fabric::pin>> pins_;
  std::unique_ptr<fabric::queue_pair> pair_;
  bool established_ = false;
  bool failed_ = false;
};

} // namespace rpcrdma::test
