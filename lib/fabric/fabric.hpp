// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the transport and the fabrics include: the interface between them, which interface.hpp
// describes, and the parts of it that need the engine's headers.
//
// docs/architecture.md says how to add a fabric.

#include "engine/event_loop.hpp"
#include "fabric/interface.hpp"

namespace rpcrdma::fabric {

struct pin {
  std::span<std::byte> bytes;
  use purpose = use::local;
  /// Null on a fabric that needs no registration.
  detail::memory_registration* registration = nullptr;
  detail::registration_hold hold{};
  /// Set if the registration was made for this pin alone.
  std::unique_ptr<detail::memory_registration> owned;
};

/// Each is an engine service, and opens nothing before its first `listen` or `connect`.
provider& verbs_provider(event_loop& loop);
provider& iwarp_provider(event_loop& loop);

/// Has `fabric` serve a scheme on this engine, in place of the built-in one. It must outlive the
/// engine's connections and listeners.
void set_provider(event_loop& loop, scheme kind, provider& fabric);

} // namespace rpcrdma::fabric
