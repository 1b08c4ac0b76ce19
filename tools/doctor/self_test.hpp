// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// `rpcrdma doctor --self-test`: the trials of one device, in every registration mode.

#include "doctor/loopback.hpp"
#include "doctor/machine.hpp"
#include "doctor/report.hpp"

namespace rpcrdma::doctor {

/// It sets the mode and remote invalidation in `options` itself. Throws `errc::bad_option` for a
/// wildcard address; all else that goes wrong is in the report.
[[nodiscard]] report self_test(const loopback_options& place, const connection_options& options,
                               const machine& host);

} // namespace rpcrdma::doctor
