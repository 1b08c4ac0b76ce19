// SPDX-License-Identifier: BSD-3-Clause
// IB_WC_MW_BIND_ERR, as an application sees it. No software device gives it for a LOCAL_INV.

#include "transport/rig.hpp"

#include <regex>

namespace rpcrdma::test {

TEST_CASE("MW_BIND_ERR is explained, closes the connection first, and spares the next") {
  const bool on_bind = GENERATE(true, false);
  const auto seed = GENERATE(range(std::uint64_t{1}, std::uint64_t{9}));
  CAPTURE(on_bind, seed);
  error closed_by;
  int connections = 0;
  pair_rig rig(simulated_fabric(),
               {.transport = with_echo_binding({.remote_invalidation = false}),
                .on_connect = [&](const connection&) { ++connections; },
                .on_close = [&](const connection&, const error& why) { closed_by = why; }},
               {.transport = with_echo_binding()}, {}, seed);
  rig.warm_up();
  const connection first = rig.ours->connection();
  const byte_string arguments = echo_arguments({20000});

  rig.bed.network->inject(on_bind ? sim::fault::failed_bind : sim::fault::failed_invalidation);
  bool fenced = false;
  call_record& struck = rig.start(arguments);
  struck.then = [&] { fenced = !first.is_open() && rig.bed.network->live().open_keys == 0; };
  rig.finish(struck);
  rig.settle();
  CHECK(fenced);
  CHECK(struck.completions == 1);
  // LOCAL_INV comes after the reply, which the call keeps.
  CHECK((on_bind ? struck.failure == errc::fabric_failure : struck.echoed(arguments)));

  CAPTURE(closed_by.detail());
  const std::string request = on_bind ? R"(BIND_MW of key 0x[0-9a-f]{8} \(state: bound\))"
                                      : R"(LOCAL_INV of key 0x[0-9a-f]{8} \(state: invalidating\))";
  CHECK(std::regex_search(closed_by.detail(), std::regex(request + ".* MW_BIND_ERR.*most likely")));

  CHECK(rig.finish(rig.start(arguments)).echoed(arguments));
  CHECK(connections == 2);
  CHECK(rig.bed.network->violations().empty());
}

} // namespace rpcrdma::test
