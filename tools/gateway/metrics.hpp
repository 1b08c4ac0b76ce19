// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "gateway/sockets.hpp"

#include <rpcrdma/context.hpp>

#include <functional>
#include <vector>

namespace rpcrdma::gateway {

using counter_source = std::function<std::vector<counter>()>;

/// Answers one HTTP request with the counters, in Prometheus text form, and closes the socket.
void serve_metrics(tcp::socket scraper, counter_source counters);

} // namespace rpcrdma::gateway
