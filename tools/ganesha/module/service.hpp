// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/metrics.hpp"
#include "ganesha/settings.hpp"
#include "ganesha/transport.hpp"
#include "rpcbind/entry.hpp"

#include <cstddef>
#include <deque>
#include <list>
#include <optional>
#include <thread>
#include <vector>

namespace rpcrdma::ganesha {

/// The RDMA side of one Ganesha: its engines, their threads and the listeners.
///
/// Ganesha's workers change identity for each call, by system calls that affect only themselves.
/// The kernel would then refuse them the RDMA descriptors, so only these threads use those.
class service {
public:
  /// Starts the threads. The listeners open once Ganesha is ready, and a failure goes to its log.
  service(const host& ganesha, settings config);
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  /// Ganesha's workers must have ended, since they post callbacks to the engines.
  ~service();

  /// Ganesha has told rpcbind that it serves this on TCP. It does so before it is ready.
  void advertise(std::uint32_t program, std::uint32_t version);
  /// Closes the listeners and their connections. Then it waits for the calls that Ganesha has.
  void stop_serving();

private:
  void drive(std::size_t index, const std::stop_token& stop);
  void start_serving();
  void listen(const url& address);
  void serve_metrics(const url& address);

  host ganesha_;
  settings config_;
  context context_;
  std::deque<std::optional<engine>> engines_;

  // These belong to the first engine's thread, once Ganesha is ready.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> programs_;
  std::vector<rpcbind::entry> advertised_;
  std::list<server> servers_;
  std::size_t turn_ = 0;

  cli::asio::io_context metrics_loop_;
  std::optional<cli::metrics_server> metrics_;
  std::jthread metrics_thread_;
  std::vector<std::jthread> threads_;
};

} // namespace rpcrdma::ganesha
