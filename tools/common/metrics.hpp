// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/tcp_listener.hpp"

#include <rpcrdma/context.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace rpcrdma::cli {

/// Answers HTTP requests with the counters, in Prometheus text form: what --metrics asks for.
class metrics_server {
public:
  using counter_source = std::function<std::vector<counter>()>;

  /// `counters` runs on `io`. Throws `exception` if it cannot listen.
  metrics_server(asio::io_context& io, const url& address, counter_source counters);

  /// The line "metrics on http://HOST:PORT/metrics".
  [[nodiscard]] std::string announcement() const;

private:
  void serve(tcp::socket scraper);

  /// Each request holds a copy until it has been read, which counts them.
  std::shared_ptr<counter_source> counters_;
  tcp_listener listener_;
};

} // namespace rpcrdma::cli
