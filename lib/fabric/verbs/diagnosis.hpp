// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// rdma_cm has few errno values for many causes. These look at the system to tell them apart.
// `action` reads like "connecting to 192.0.2.1:20049", and starts each text.

#include <rpcrdma/address.hpp>
#include <rpcrdma/error.hpp>

#include <span>
#include <string>
#include <string_view>

namespace rpcrdma::fabric::verbs {

[[nodiscard]] error explain_no_channel(std::string_view action, int number);
/// The kernel has found a device, and librdmacm could not open it.
[[nodiscard]] error explain_unopened_device(std::string_view action);
/// Resolving the peer, or connecting to it, has failed with an errno.
[[nodiscard]] error explain_connect(std::string_view action, int number);
/// `rdma_connect` has failed with EINVAL, when it asked for that many RDMA Reads each way.
[[nodiscard]] error explain_invalid_offer(std::string_view action, unsigned reads_out,
                                          unsigned reads_in);
/// The status and the private data of RDMA_CM_EVENT_REJECTED.
[[nodiscard]] error explain_rejection(std::string_view action, int status,
                                      std::span<const std::byte> private_data);
/// Binding to `local`, or listening on it, has failed.
[[nodiscard]] error explain_bind(std::string_view action, const endpoint& local, int number);

/// The action of a listen that fails: it gives the address, the port space and the service ID.
[[nodiscard]] std::string describe_listen(const endpoint& local);

} // namespace rpcrdma::fabric::verbs
