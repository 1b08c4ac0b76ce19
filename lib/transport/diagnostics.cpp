// SPDX-License-Identifier: BSD-3-Clause
#include "engine/memory.hpp"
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
  return {.needed = receives + detail::max_message(options), .available = available};
}

} // namespace rpcrdma
