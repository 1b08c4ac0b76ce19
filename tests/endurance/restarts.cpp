// SPDX-License-Identifier: BSD-3-Clause
// Stopping and starting a server inside one process.

#include "census.hpp"
#include "support/fabric_fixture.hpp"
#include "traffic.hpp"

namespace rpcrdma::test {
namespace {

/// Starts a server on `port`, and destroys it with calls in flight. Returns the real port.
std::uint16_t serve_for_a_while(testbed& bed, std::uint16_t port) {
  std::optional<server> service(
      std::in_place, bed.server.engine, bed.server_url(port), serve_traffic,
      server_options{.transport = bed.fabric.configure(with_echo_binding())});
  port = service->address().port;
  {
    traffic load(
        bed.client.engine, bed.client_url(port),
        {.transport = bed.fabric.configure<connection_options>(), .reconnect_attempts = 0});
    load.start();
    REQUIRE(bed.run_until([&] { return load.answered >= traffic::forms || load.idle(); }));
    REQUIRE(load.failures.empty());
    service.reset();
    REQUIRE(bed.run_until([&] { return load.idle(); }));
    REQUIRE(load.failures.size() == traffic::depth);
  }
  bed.run_for(std::chrono::milliseconds(1));
  for (const context* side : {&bed.client.context, &bed.server.context}) {
    REQUIRE(side->count("memory_registered_bytes") == 0);
    REQUIRE(side->count("memory_in_use_bytes") == 0);
  }
  if (bed.network)
    REQUIRE(bed.network->live().total() == 0);
  return port;
}

} // namespace

TEST_CASE("stopping and starting a server under load leaks nothing", "[restarts]") {
  FOR_EACH_FABRIC(fabric);
  const bool keeps_engines = GENERATE(true, false);
  CAPTURE(keeps_engines);
  std::optional<testbed> bed(std::in_place, fabric);
  std::uint16_t port = serve_for_a_while(*bed, 0);
  const auto count = [&] {
    return census::take({&bed->client.context, &bed->server.context}, fabric.on_device);
  };

  // Caches fill up and then stay as they are. A leak grows in every batch, if only by one byte.
  const int batch = fabric.on_device ? 2 : 7;
  std::string findings;
  for (int tries = 0; tries < 20; ++tries) {
    const census before = count();
    for (int round = 0; round < batch; ++round) {
      if (!keeps_engines)
        bed.emplace(fabric);
      port = serve_for_a_while(*bed, port);
    }
    const census after = count();
    findings = growth(before, after, {.resident = 1 << 20});
    if (findings.empty())
      break;
  }
  CHECK(findings == "");
}

} // namespace rpcrdma::test
