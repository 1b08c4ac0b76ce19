// SPDX-License-Identifier: BSD-3-Clause
// The simulator has to catch what it claims to, or every test on it proves less than it says.

#include "rig.hpp"

#include "simulator/sim_queue_pair.hpp"

namespace rpcrdma::test {
namespace {

using fabric::use;

/// A queue pair with no driver above it, so that a test can misuse it.
struct raw_queue_pair {
  raw_queue_pair() = default;
  raw_queue_pair(const raw_queue_pair&) = delete;
  raw_queue_pair& operator=(const raw_queue_pair&) = delete;
  ~raw_queue_pair() { queues.break_down(); }

  int post(ibv_send_wr request) {
    ibv_send_wr* refused = nullptr;
    const int failure = queues.post(request, refused);
    while (queues.advance(nullptr)) {
    }
    return failure;
  }
  void bind(std::uint32_t key) {
    ibv_send_wr request{};
    request.opcode = IBV_WR_BIND_MW;
    request.bind_mw = {&window, key, {&region, address(), 8, IBV_ACCESS_REMOTE_READ}};
    post(request);
  }
  void invalidate(std::uint32_t key) {
    ibv_send_wr request{};
    request.opcode = IBV_WR_LOCAL_INV;
    request.invalidate_rkey = key;
    post(request);
  }
  [[nodiscard]] std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(memory.data());
  }
  [[nodiscard]] bool objects_to(std::string_view words) const {
    return home.violations.size() == 1 && home.violations[0].find(words) != std::string::npos;
  }

  sim::world home{1, {}};
  std::array<std::byte, 64> memory{};
  ibv_pd& domain = home.keys.add_domain();
  ibv_mr& region = home.keys.add_region(domain, memory, IBV_ACCESS_MW_BIND);
  ibv_mw& window = home.keys.add_window(domain);
  sim::sim_completions completions{home, 16};
  sim::sim_queue_pair queues{home, domain, completions, {.sends = 4, .receives = 1}};
};

} // namespace

TEST_CASE("misuse of the local adapter is a violation") {
  raw_queue_pair raw;
  const std::uint32_t key = ibv_inc_rkey(raw.window.rkey);
  raw.bind(key);
  REQUIRE(raw.home.violations.empty());

  SECTION("a second invalidation") {
    raw.invalidate(key);
    REQUIRE(raw.home.violations.empty());
    raw.invalidate(key);
    CHECK(raw.objects_to("invalid already"));
  }
  SECTION("binding a bound window") {
    raw.window.rkey = key;
    raw.bind(ibv_inc_rkey(key));
    CHECK(raw.objects_to("still bound"));
  }
  SECTION("binding without having stored the last key") {
    raw.invalidate(key);
    raw.bind(ibv_inc_rkey(key));
    CHECK(raw.objects_to("ibv_mw::rkey"));
  }
  SECTION("deregistering under a window") {
    raw.home.keys.remove_region(raw.region);
    CHECK(raw.objects_to("window bound"));
  }
  SECTION("a send queue that is never signalled fills up") {
    raw.window.rkey = key;
    raw.invalidate(key);
    raw.bind(raw.window.rkey + 1);
    raw.invalidate(++raw.window.rkey);
    REQUIRE(raw.home.violations.empty());
    raw.bind(raw.window.rkey + 1);
    CHECK(raw.objects_to("overfull"));
  }
  SECTION("local memory") {
    ibv_sge piece{raw.address(), 64, raw.region.lkey};
    ibv_send_wr request{};
    request.opcode = IBV_WR_RDMA_WRITE;
    request.sg_list = &piece;
    request.num_sge = 1;
    const char* objection = "";
    SECTION("unregistered") {
      ++piece.lkey;
      objection = "not registered";
    }
    SECTION("a byte too long") {
      ++piece.length;
      objection = "out of bounds";
    }
    SECTION("a read-only sink") {
      request.opcode = IBV_WR_RDMA_READ;
      objection = "without the right";
    }
    raw.post(request);
    CHECK(raw.objects_to(objection));
  }
}

TEST_CASE("a peer reaches only the exposed bytes, in their direction, while they are exposed") {
  rig lab;
  lab.client_options.registration = GENERATE(registration::window, registration::region);
  sides& first = lab.connect();
  const buffer block = filled(lab.client_context, 4096, 1);
  fabric::pin& target = first.client.pin(block.slice(100, 50), use::remote_write);
  wire::segment opened = first.client.queues->expose(target);
  lab.net.run();

  side* peer = &first.server;
  bool reads = false;
  const char* refusal = "";
  tally done;
  SECTION("one byte before") {
    --opened.offset;
    refusal = "RDMA Write: the range is out of bounds";
  }
  SECTION("one byte after") {
    ++opened.length;
    refusal = "RDMA Write: the range is out of bounds";
  }
  SECTION("the other direction") {
    reads = true;
    refusal = "RDMA Read: the key does not allow this direction";
  }
  SECTION("a revoked key") {
    std::ignore = first.client.queues->revoke(target, opened.handle, done);
    lab.net.run();
    refusal = "RDMA Write: the key is not valid on this connection";
  }
  SECTION("another connection") {
    peer = &lab.connect().server;
    refusal = "RDMA Write: the key is not valid on this connection";
  }
  const fabric::pin& local = peer->pin(filled(lab.server_context, 64, 2), use::read_sink);
  if (reads)
    peer->queues->read(local, 0, opened, nullptr);
  else
    peer->queues->write(local, 0, opened, nullptr);
  lab.net.run();
  CHECK(peer->failure == errc::access_violation);
  CHECK(lab.net.refusals() == std::vector<std::string>{refusal});
  CHECK(is_all(block.bytes(), 1));
}

TEST_CASE("a Send needs a receive that is long enough") {
  rig lab;
  lab.server_options.receive_size = 1024;
  auto& [client, server] = lab.connect();
  client.send(1024);
  client.send(1025);
  lab.net.run();
  CHECK(server.arrivals.size() == 1);
  CHECK(server.failure == errc::protocol_violation);
  CHECK(client.failure == errc::protocol_violation);
}

TEST_CASE("a Send that finds no receive breaks the connection") {
  rig lab;
  lab.server_options.receives = lab.server_options.min_receives = 1;
  auto& [client, server] = lab.connect();
  for (int count = 0; count < 60; ++count)
    client.send(8);
  lab.net.run();
  CHECK(mentions(client.failure, "no receive posted"));
  CHECK(lab.net.refusals() == std::vector<std::string>{"Send: no receive is posted"});
}

TEST_CASE("a region's key cannot be invalidated by the peer") {
  rig lab;
  lab.client_options.registration = registration::region;
  auto& [client, server] = lab.connect();
  CHECK_FALSE(client.queues->properties().can_take_invalidate);
  const auto opened =
      client.queues->expose(client.pin(filled(lab.client_context, 8, 0), use::remote_read));
  server.send(8, 0, opened.handle);
  lab.net.run();
  CHECK(client.failure == errc::protocol_violation);
  CHECK(client.arrivals.empty());
}

TEST_CASE("a seed fixes the order of events, and other seeds give others") {
  const auto trace = [](std::uint64_t seed) {
    rig lab(seed);
    auto& [client, server] = lab.connect();
    for (int count = 0; count < 20; ++count)
      client.send(8);
    std::vector<std::size_t> arrived;
    while (lab.net.step())
      arrived.push_back(server.arrivals.size());
    return arrived;
  };
  CHECK(trace(7) == trace(7));
  CHECK(trace(7) != trace(8));
}

TEST_CASE("time moves only when asked to, and then to each timer") {
  using std::chrono::seconds;
  rig lab;
  const auto start = lab.net.now();
  bool fired = false;
  detail::timer alarm(detail::access::loop(lab.client_engine), [&] { fired = true; });
  alarm.set(start + seconds(30));
  lab.net.run();
  CHECK(lab.net.now() == start);
  CHECK_FALSE(lab.net.run_until([&] { return fired; }, seconds(29)));
  CHECK(lab.net.run_until([&] { return fired; }));
  CHECK(lab.net.now() == start + seconds(30));
}

} // namespace rpcrdma::test
