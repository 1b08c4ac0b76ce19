// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// An engine's place in the simulated network, and its listeners.

#include "fabric/fabric.hpp"
#include "simulator/world.hpp"

#include <deque>
#include <memory>

namespace rpcrdma::sim {

/// An engine service.
class host final : public fabric::provider, private actor {
public:
  host(detail::event_loop& loop, std::shared_ptr<world> home);
  ~host() override { world_->remove(*this); }

  std::unique_ptr<fabric::listener> listen(const endpoint& local,
                                           const fabric::listen_options& options,
                                           fabric::request_sink on_request) override;
  std::unique_ptr<fabric::queue_pair> connect(const endpoint& peer,
                                              const fabric::queue_pair_options& options,
                                              fabric::queue_pair_events& events) override;

  [[nodiscard]] detail::event_loop& loop() const noexcept { return *loop_; }

  bool frozen = false;
  bool paused = false;

private:
  bool advance() override;
  [[nodiscard]] detail::time_point next_timer() const noexcept override;
  [[nodiscard]] endpoint with_free_port(const endpoint& address) const;

  detail::event_loop* loop_;
  std::shared_ptr<world> world_;
};

class sim_link;

class sim_listener final : public fabric::listener {
public:
  sim_listener(world& home, host& owner, const endpoint& local, fabric::request_sink on_request);
  ~sim_listener() override { std::erase(world_->listeners, this); }

  [[nodiscard]] endpoint local() const override { return local_; }
  /// Whether a connect to `address` arrives here, or a listener on it would clash with this one.
  [[nodiscard]] bool covers(const endpoint& address) const;
  void enqueue(std::unique_ptr<sim_link> passive);

private:
  void deliver();

  world* world_;
  endpoint local_;
  fabric::request_sink on_request_;
  std::deque<std::unique_ptr<fabric::connect_request>> backlog_;
  detail::task deliver_;
};

} // namespace rpcrdma::sim
