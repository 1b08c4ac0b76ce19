// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A fabric that does next to nothing, so that what is left is the library's own work. It carries
// Sends between the queue pairs of one engine. Its Reads and Writes complete, but move no byte.

#include <rpcrdma/engine.hpp>

namespace rpcrdma::bench {

/// From now on, the engine's `rdma://` is that fabric, with room for one listener.
void attach_null_fabric(engine& member);

} // namespace rpcrdma::bench
