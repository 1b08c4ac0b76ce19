// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>

#include <string>
#include <string_view>

namespace rpcrdma::fabric::verbs {

/// Who keeps a listener off this rdma_cm address, and how to free it. Empty if the kernel shows no
/// one.
[[nodiscard]] std::string describe_port_holder(const endpoint& wanted);

/// The same words for a holder in any port space.
[[nodiscard]] std::string describe_holding_process(std::string_view pid);
inline constexpr std::string_view held_by_nfsd =
    "the kernel's nfsd holds it; stop that with \"rpc.nfsd 0\", or choose another port";

} // namespace rpcrdma::fabric::verbs
