// SPDX-License-Identifier: BSD-3-Clause
#include "engine/memory.hpp"
#include "fabric/rc/queue_memory.hpp"
#include "fabric/rc/send_queue.hpp"
#include "transport/limits.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <algorithm>

namespace rpcrdma {

void check_options(const connection_options& options) { detail::validate(options); }

std::vector<endpoint> source_addresses(const connection_options& options) {
  return detail::resolve_source(options.source);
}

locked_memory_estimate estimate_locked_memory(const connection_options& options) {
  const std::size_t available = detail::memory(0).payload_limit(true);
  // A connection takes fewer credits rather than more than an eighth of the budget.
  const std::size_t receives =
      std::min((std::size_t{options.credits} + options.backchannel_credits) * options.inline_size,
               available / 8);
  namespace rc = fabric::rc;
  const std::size_t queues =
      rc::queue_pair_bytes({rc::usual_send_depth, options.credits + options.backchannel_credits,
                            rc::send_queue::max_inline}) +
      rc::completion_queue_bytes(rc::usual_completions);
  return {.needed = receives + queues + detail::max_message(options), .available = available};
}

} // namespace rpcrdma
