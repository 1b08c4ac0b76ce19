// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "doctor/loopback.hpp"

namespace rpcrdma::doctor {

/// Shows that a key is dead after its call: the peer uses it, the key is ended, and the peer's next
/// use must be refused and move nothing. It tries a Write and a Read. The peer ends the key if
/// `options.remote_invalidation` is set, which the mode and the device have to allow. The mode is
/// not `automatic`.
///
/// Returns a summary. Throws `exception`, which names the key if that is alive.
[[nodiscard]] std::string try_dead_keys(loopback& place, const connection_options& options);

} // namespace rpcrdma::doctor
