// SPDX-License-Identifier: BSD-3-Clause
#include "contenders/contenders.hpp"
#include "load/driver.hpp"
#include "load/host.hpp"
#include "load/latencies.hpp"
#include "program/results.hpp"
#include "support/catch.hpp"

#include <algorithm>
#include <cmath>
#include <thread>

namespace rpcrdma::bench {
namespace {

using namespace std::chrono_literals;

bool is_near(double value, double wanted) { return std::abs(value - wanted) <= wanted / 100; }

/// Passes calls on, after damaging the last byte of each write.
class vandal final : public requester {
public:
  explicit vandal(std::unique_ptr<requester> real) : real_(std::move(real)) {}
  void issue(slot& next) override {
    if (next.call.op == operation::write)
      next.payload.back() ^= std::byte{1};
    real_->issue(next);
  }
  void progress(std::chrono::nanoseconds limit) override { real_->progress(limit); }

private:
  std::unique_ptr<requester> real_;
};

/// Takes at least 2 ms over each call, and moves no data.
class sluggard final : public requester {
public:
  explicit sluggard(lane& work) : lane_(&work) {}
  void issue(slot& next) override { next_ = &next; }
  void progress(std::chrono::nanoseconds /*limit*/) override {
    std::this_thread::sleep_for(2ms);
    if (next_ != nullptr)
      lane_->complete(*std::exchange(next_, nullptr));
  }

private:
  lane* lane_;
  slot* next_ = nullptr;
};

std::unique_ptr<requester> make_sluggard(lane& work) { return std::make_unique<sluggard>(work); }

contender_result result_at(const char* name, contender kind, bool spins,
                           const std::vector<double>& rates) {
  contender_result made{name, kind, spins};
  for (const double rate : rates)
    made.rounds.push_back({.calls_per_second = rate, .p50_us = 1e6 / rate});
  return made;
}

TEST_CASE("quantiles are within a percent, and no latency is dropped") {
  latencies times;
  for (int microseconds = 1; microseconds <= 1000; ++microseconds)
    times.record(std::chrono::microseconds(microseconds));
  CHECK(is_near(times.quantile_us(0.5), 500));
  CHECK(is_near(times.quantile_us(0.99), 990));

  latencies extremes;
  extremes.record(0ns);
  extremes.record(1h);
  times.merge(extremes);
  CHECK(times.count() == 1002);
  CHECK(times.quantile_us(0.0005) < 0.1);
  CHECK(is_near(times.quantile_us(1), 3.6e9));
}

TEST_CASE("every server notices a damaged write") {
  setup end{.kind = GENERATE(contender::library, contender::tirpc, contender::pipelined,
                             contender::bare_socket),
            .address = "iwarp://127.0.0.1:0",
            .transport = {},
            .threads = {},
            .load = {.op = operation::write, .size = GENERATE(5U, 300001U), .check = true}};
  const auto server = make_service(end);
  end.address.port = server->port();
  const requester_factory honest = make_requesters(end);
  CHECK(run_round({.load = end.load}, honest).measured.calls == 1);
  CHECK_THROWS_WITH(run_round({.load = end.load},
                              [&](lane& work) { return std::make_unique<vandal>(honest(work)); }),
                    "a payload reached the server damaged");
}

TEST_CASE("a checked read that brings no data fails") {
  CHECK_THROWS_WITH(
      run_round({.load = {.op = operation::read, .size = 64, .check = true}}, make_sluggard),
      "a payload reached the client damaged");
}

TEST_CASE("libtirpc's client and the pipelined server agree, also on a record in fragments") {
  const operation op = GENERATE(operation::null, operation::read, operation::write);
  setup end{.kind = contender::pipelined,
            .address = "tcp://127.0.0.1:0",
            .transport = {},
            .threads = {},
            .load = {.op = op, .size = op == operation::null ? 0U : 1048575U, .check = true}};
  const auto server = make_service(end);
  end.address.port = server->port();
  end.kind = contender::tirpc;
  CHECK(run_round({.load = end.load}, make_requesters(end)).measured.calls == 1);
}

TEST_CASE("each port that a comparison opens follows --allow") {
  setup end{.kind = GENERATE(contender::library, contender::tirpc, contender::pipelined,
                             contender::bare_socket),
            .address = "iwarp://127.0.0.1:0",
            .transport = {},
            .threads = {},
            .admission = {.allowed = cli::allow_list({"127.0.0.2"})}};
  prepare_process();
  const auto server = make_service(end);
  end.address.port = server->port();
  CHECK_THROWS(run_round({.load = end.load}, make_requesters(end)));
  end.transport.connection.source = "127.0.0.2";
  CHECK(run_round({.load = end.load}, make_requesters(end)).measured.calls == 1);
}

TEST_CASE("at a fixed rate, latency includes the queue, and calls that never left are counted") {
  // Call n is due after n / 10 ms, and cannot be over before 2 (n + 1) ms.
  const figures got = run_round({.load = {.rate = 10000}, .length = 50ms}, make_sluggard).measured;
  CHECK(got.calls + got.calls_not_sent == 500);
  CHECK(got.calls_not_sent >= 449);
  CHECK(got.max_us >= 1900 * got.calls);
}

TEST_CASE("contenders are compared round by round, and like with like") {
  const workload_result one{{.depth = 8},
                            {result_at("ours, spinning", contender::library, true, {100, 400, 200}),
                             result_at("ours, sleeping", contender::library, false, {50, 50, 50}),
                             result_at("tcp", contender::pipelined, true, {50, 100, 400}),
                             result_at("tirpc", contender::tirpc, false, {100, 100, 100}),
                             result_at("bare", contender::bare_socket, true, {800, 800, 800})}};
  const spread rates = one.contenders[0].of(&figures::calls_per_second);
  CHECK(std::vector{rates.low, rates.median, rates.high} == std::vector<double>{100, 200, 400});
  CHECK(one.library_against(one.contenders[2]) == 2);
  CHECK(one.library_against(one.contenders[4]) == 0.25);
  CHECK(one.tcp_winners() == "tirpc, by 100%");
}

TEST_CASE("a peer's text stays text in the report") {
  const std::string page = to_html({{{"server", "<script>&\"'"}}, false, {}});
  CHECK(page.find("<script") == std::string::npos);
  CHECK(page.find("&lt;script&gt;&amp;&quot;&apos;") != std::string::npos);
}

} // namespace
} // namespace rpcrdma::bench
