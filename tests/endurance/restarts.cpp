// SPDX-License-Identifier: BSD-3-Clause
// Stopping and starting a server inside one process.

#include "census.hpp"
#include "support/fabric_fixture.hpp"
#include "traffic.hpp"

#include <fstream>
#include <list>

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

/// The library recycles messages and requests, and each keeps the storage that it has grown to. One
/// restart uses few of them, so that growth would drag on for hundreds of restarts and look like a
/// leak. This gets it over with, by a heavier load than any restart has.
void fill_caches() {
  testbed bed({.name = "sim",
               .client_scheme = scheme::rdma,
               .server_scheme = scheme::rdma,
               .simulated = true});
  const server service(bed.server.engine, bed.server_url(), serve_traffic,
                       {.transport = with_echo_binding()});
  std::list<traffic> loads;
  for (int count = 0; count < 3; ++count)
    loads.emplace_back(bed.client.engine, service.address()).start(1000);
  REQUIRE(bed.run_until([&] { return std::ranges::all_of(loads, &traffic::idle); }));
}

/// Restarts a server again and again, and takes a census after each restart but the first few.
/// Returns what has leaked. `after_each` gets the number of the census that follows it.
std::string leaks_of_restarts(const fabric_case& fabric, bool keeps_engines,
                              const std::function<void(std::size_t)>& after_each = {}) {
  if (counts_memory)
    fill_caches();
  std::optional<testbed> bed(std::in_place, fabric);
  std::uint16_t port = 0;
  const auto restart = [&] {
    if (!keeps_engines)
      bed.emplace(fabric);
    port = serve_for_a_while(*bed, port);
    census found = census::take({&bed->client.context, &bed->server.context}, fabric.on_device);
    if (counts_memory && bed->network) // The simulator keeps a record of every close.
      found.heap -= std::int64_t(bed->network->incidents().capacity() * sizeof(sim::incident));
    return found;
  };

  // A restart takes far longer in the lab and under a sanitizer.
  const bool is_slow = fabric.on_device || !counts_memory;
  std::vector<census> counts(is_slow ? 20 : 100);
  for (std::size_t warm_up = 0; warm_up < counts.size() / 5; ++warm_up)
    restart();
  for (std::size_t index = 0; index < counts.size(); ++index) {
    if (after_each)
      after_each(index);
    counts[index] = restart();
  }
  // A cache may still take a step or two. A small leak shows by taking more.
  return growth(std::span(counts).first(2), std::span(counts).last(2),
                {.heap = 32 << 10, .mapped = 1 << 20, .resident = 8 << 20}) +
         repeated_growth(counts, 3);
}

} // namespace

TEST_CASE("stopping and starting a server under load leaks nothing", "[restarts]") {
  FOR_EACH_FABRIC(fabric);
  const bool keeps_engines = GENERATE(true, false);
  CAPTURE(keeps_engines);
  CHECK(leaks_of_restarts(fabric, keeps_engines) == "");
}

TEST_CASE("the restarts find planted leaks that come only now and then", "[planted]") {
  std::list<std::array<char, 100>> blocks;
  std::ifstream file;
  const std::string findings = leaks_of_restarts({.name = "iwarp"}, true, [&](std::size_t index) {
    if (index % 15 == 14)
      blocks.emplace_back();
    if (index == 10)
      file.open("/dev/null");
  });
  INFO(findings);
  CHECK((findings.find("heap rose") != std::string::npos) == counts_memory);
  CHECK(findings.find("descriptors grew") != std::string::npos);
}

} // namespace rpcrdma::test
