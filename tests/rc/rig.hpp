// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Bare queue pairs on the simulated network.

#include "engine/access.hpp"
#include "fabric/fabric.hpp"
#include "simulator/network.hpp"
#include "support/catch.hpp"
#include "support/mentions.hpp"

#include <algorithm>
#include <list>
#include <memory>
#include <vector>

namespace rpcrdma::test {

struct tally final : fabric::completion {
  void on_complete() override { ++count; }
  int count = 0;
};

/// One end of a connection, which keeps what it is told.
struct side final : fabric::queue_pair_events {
  struct arrival {
    std::size_t size;
    std::byte last;
    std::optional<wire::remote_key> invalidated;
  };

  std::vector<std::byte> on_prepared() override { return {}; }
  void on_established(std::span<const std::byte> /*private_data*/) override { is_up = true; }
  void on_receive(std::span<const std::byte> bytes,
                  std::optional<wire::remote_key> invalidated) override {
    late_events += failure ? 1 : 0;
    arrivals.push_back({bytes.size(), bytes.empty() ? std::byte{} : bytes.back(), invalidated});
    if (after_receive)
      after_receive();
  }
  void on_failure(error cause) override {
    late_events += failure ? 1 : 0;
    failure = std::move(cause);
  }

  void send(std::size_t size, std::uint8_t fill = 0,
            std::optional<wire::remote_key> invalidate = std::nullopt,
            fabric::completion* done = nullptr) const {
    std::fill_n(queues->send(size, invalidate, done), size, std::byte{fill});
  }
  fabric::pin& pin(const buffer& memory, fabric::use purpose) {
    auto& [kept, made] = pins.emplace_back(memory, fabric::pin());
    const error refusal = queues->pin_memory(kept, purpose, made);
    INFO(refusal.detail());
    REQUIRE_FALSE(refusal);
    return made;
  }

  bool is_up = false;
  error failure;
  int late_events = 0;
  std::vector<arrival> arrivals;
  callback<> after_receive;
  std::list<std::pair<buffer, fabric::pin>> pins;
  std::unique_ptr<fabric::queue_pair> queues;
};

struct sides {
  side client;
  side server;
};

/// Two engines with a context each. When it goes, nothing may have been misused or be left over.
class rig {
public:
  /// A stated budget does not depend on this machine's RLIMIT_MEMLOCK.
  static constexpr std::size_t ample = std::size_t{256} << 20U;

  explicit rig(std::uint64_t seed = 1, sim::options device = {}, std::size_t server_budget = ample)
      : net(seed, device), server_context({.memory = server_budget}) {
    net.attach(client_engine);
    net.attach(server_engine);
    listener_ = provider(server_engine).listen(address_, {}, [this](auto request) {
      side& accepted = connections.back().server;
      accepted.queues =
          request->accept(detail::access::loop(server_engine), server_options, accepted);
    });
  }
  rig(const rig&) = delete;
  rig& operator=(const rig&) = delete;

  ~rig() {
    for (const sides& each : connections)
      CHECK(each.client.late_events + each.server.late_events == 0);
    connections.clear();
    listener_.reset();
    CHECK(net.violations() == std::vector<std::string>());
    CHECK(net.live().total() == 0);
    for (engine* each : {&client_engine, &server_engine}) {
      CHECK(detail::access::loop(*each).memory().pinned_bytes() == 0);
      CHECK(detail::access::loop(*each).memory().bytes_in_use() == 0);
    }
  }

  /// The client's engine is the usual one unless another is given.
  sides& try_connect(engine* from = nullptr) {
    sides& made = connections.emplace_back();
    made.client.queues = provider(from != nullptr ? *from : client_engine)
                             .connect(address_, client_options, made.client);
    net.run();
    return made;
  }
  sides& connect(engine* from = nullptr) {
    sides& made = try_connect(from);
    INFO(made.client.failure.detail() << made.server.failure.detail());
    REQUIRE((made.client.is_up && made.server.is_up));
    return made;
  }

  sim::network net;
  context client_context{{.memory = ample}};
  context server_context;
  engine client_engine{client_context};
  engine server_engine{server_context};
  fabric::queue_pair_options client_options{.exposes = true};
  fabric::queue_pair_options server_options;
  std::list<sides> connections;

private:
  static fabric::provider& provider(engine& on) {
    return fabric::provider_for(detail::access::loop(on), scheme::rdma);
  }

  endpoint address_ = url("rdma://127.0.0.1").resolve().front();
  std::unique_ptr<fabric::listener> listener_;
};

inline buffer filled(context& owner, std::size_t size, std::uint8_t fill) {
  buffer made = owner.allocate(size);
  std::ranges::fill(made.bytes(), std::byte{fill});
  return made;
}

inline bool is_all(std::span<const std::byte> bytes, std::uint8_t value) {
  return std::ranges::all_of(bytes, [&](std::byte each) { return each == std::byte{value}; });
}

} // namespace rpcrdma::test
