// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/interface.hpp"

#include "engine/access.hpp"
#include "fabric/fabric.hpp"

namespace rpcrdma::fabric {

std::shared_ptr<pin> make_pin() { return std::make_shared<pin>(); }

event_loop& loop_of(engine& driver) noexcept { return detail::access::loop(driver); }

} // namespace rpcrdma::fabric
