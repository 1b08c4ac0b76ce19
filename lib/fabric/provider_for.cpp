// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/fabric.hpp"

#include "engine/event_loop.hpp"

#include <map>

namespace rpcrdma::fabric {
namespace {

/// The fabric of each scheme that an engine has used.
struct provider_table {
  std::map<scheme, provider*> by_scheme;
};

provider& built_in_provider(event_loop& loop, scheme kind) {
  switch (kind) {
  case scheme::rdma:
    return verbs_provider(loop);
  case scheme::iwarp:
    return iwarp_provider(loop);
  case scheme::tcp:
    break;
  }
  throw exception(errc::bad_address, "tcp:// is not an RDMA fabric: use rdma:// for a device, or "
                                     "iwarp:// to run without one");
}

} // namespace

provider& provider_for(event_loop& loop, scheme kind) {
  provider*& known = loop.services().use<provider_table>().by_scheme[kind];
  if (known == nullptr)
    known = &built_in_provider(loop, kind);
  return *known;
}

void set_provider(event_loop& loop, scheme kind, provider& fabric) {
  loop.services().use<provider_table>().by_scheme[kind] = &fabric;
}

} // namespace rpcrdma::fabric
