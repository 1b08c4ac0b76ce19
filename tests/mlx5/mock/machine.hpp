// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "mlx5/mock/card.hpp"
#include "mlx5/mock/connection_manager.hpp"
#include "mlx5/mock/kernel.hpp"

#include "engine/access.hpp"

#include <rpcrdma/context.hpp>
#include <rpcrdma/engine.hpp>

namespace rpcrdma::test::mlx5 {

/// An engine on which `rdma://` leads to the mock, and to no real device or network.
struct machine {
  explicit machine(context_options memory = {}, engine_options waiting = {})
      : manager(system), owner(std::move(memory)), driver(owner, waiting),
        adapter(system, detail::access::loop(driver)) {}

  kernel system;
  connection_manager manager;
  context owner;
  engine driver;
  card adapter;
};

[[nodiscard]] inline bool has_provider() { return kernel().device() != nullptr; }
inline constexpr const char* no_provider = "the real libmlx5: libibverbs finds no such provider";

} // namespace rpcrdma::test::mlx5
