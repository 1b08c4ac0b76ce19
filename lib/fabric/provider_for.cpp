// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/fabric.hpp"

namespace rpcrdma::fabric {

provider& provider_for(event_loop& loop, scheme kind) {
  if (kind == scheme::tcp)
    throw exception(errc::bad_address, "tcp:// is not an RDMA fabric: use rdma:// for a device, or "
                                       "iwarp:// to run without one");
  if (kind == scheme::iwarp)
    return iwarp_provider(loop);
  const substitute* simulated = loop.services().find<substitute>();
  return simulated != nullptr && simulated->fabric != nullptr ? *simulated->fabric
                                                              : verbs_provider(loop);
}

} // namespace rpcrdma::fabric
