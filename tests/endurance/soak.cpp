// SPDX-License-Identifier: BSD-3-Clause
// Connections come and go on one server, and at the end nothing may have grown.
//
// The server and most clients are in this process, so the census covers both. One connection to
// each address stays throughout: otherwise a device's last connection would free what has leaked.

#include "census.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "traffic.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <list>
#include <random>

namespace rpcrdma::test {
namespace {

using soak_clock = std::chrono::steady_clock;

constexpr std::size_t pool_size = std::size_t{16} << 20U;
constexpr std::size_t periods = 12;
/// Pools and caches grow to the largest load that they have seen. Each pool block is a region.
constexpr census cache_allowance{
    .heap = 256 << 10, .mapped = 2 << 20, .resident = 2 * pool_size, .mr = 64};

class soak {
public:
  soak() {
    const server_options options{
        .transport = with_echo_binding(),
        .on_accept = [this](const endpoint&) { return accepted_++ % 2 == 0 ? &first_ : &second_; }};
    for (const url& address : urls_under_test()) {
      addresses_.push_back(
          servers_.emplace_back(first_, address, serve_traffic, options).address());
      on_device_ = on_device_ || address.scheme == scheme::rdma;
    }
    threads_.emplace_back(first_);
    threads_.emplace_back(second_);
    for (const url& address : addresses_)
      lasting_.emplace_back(calling_, address);
  }

  /// Returns what has grown.
  std::string run(soak_clock::duration length, const std::function<void(soak&)>& each_period = {}) {
    std::array<census, periods> counts{};
    const auto start = soak_clock::now();
    for (std::size_t period = 0; period < periods; ++period) {
      churn(start + (length * static_cast<int>(period + 1) / static_cast<int>(periods)));
      if (each_period)
        each_period(*this);
      counts.at(period) = count_at_rest();
      std::cout << fmt::format("{} connections, {} calls, {} kills: {}",
                               serving_.count("connections_opened"),
                               serving_.count("calls_received"), kills_,
                               counts.at(period).to_string())
                << std::endl; // NOLINT(performance-avoid-endl): it shows progress.
    }
    for (const char* form :
         {"read_chunks", "write_chunks", "long_calls", "long_replies", "replies_received"}) {
      INFO(form);
      CHECK(serving_.count(form) > 0);
    }
    return growth(std::span(counts).subspan(3, 3), std::span(counts).last(3), cache_allowance);
  }

  /// A leak, for the test of the judge.
  void forget_connections() {
    for (const url& address : addresses_)
      lasting_.emplace_back(calling_, address).start(1);
  }

  /// With no connection left, no memory is registered or in use.
  void close_all() {
    lasting_.clear();
    CHECK(drive_until(calling_, [&] {
      return std::ranges::all_of(std::array{&serving_, &memory_}, [](const context* side) {
        return side->count("memory_registered_bytes") + side->count("memory_in_use_bytes") == 0;
      });
    }));
  }

private:
  struct visitor {
    std::optional<traffic> load;
    std::size_t leaves_after = 0;
  };

  static void require_no_failure(const traffic& load) {
    if (!load.failures.empty())
      throw std::runtime_error(load.address.to_string() + ": " + load.failures.front().detail());
  }

  /// Shows the kernel's side of a stall while it lasts.
  void wait(const char* what, const std::function<bool()>& done) {
    const auto late = soak_clock::now() + std::chrono::seconds(3);
    std::ignore = drive_until(calling_, [&] { return done() || soak_clock::now() > late; });
    if (done())
      return;
    std::cout << "still waiting until " << what << '\n';
    if (on_device_)
      std::cout << test::run({"/bin/sh", "-c",
                              "rdma resource show cm_id; rdma resource show qp; rdma statistic; ss "
                              "-tn state established"})
                       .out;
    INFO(what);
    REQUIRE(drive_until(calling_, done));
  }

  void churn(soak_clock::time_point end) {
    std::string urls = "RPCRDMA_TEST_URLS=";
    for (const url& address : addresses_)
      urls += address.to_string() + ' ';
    const command words{"/usr/bin/env", urls, std::filesystem::read_symlink("/proc/self/exe"),
                        "[victim]"};
    do {
      process victim(words);
      victim.wait_for_line("under way");
      for (traffic& load : lasting_)
        load.start(traffic::forms);
      visit(12);
      REQUIRE(victim.stop(SIGKILL).status == 128 + SIGKILL);
      ++kills_;
    } while (soak_clock::now() < end);
  }

  /// Clients come, three at a time. Some finish their calls, and some go with calls in flight or
  /// in the middle of the handshake.
  void visit(std::size_t clients) {
    std::array<visitor, 3> present;
    wait("the clients have come and gone", [&] {
      for (visitor& each : present) {
        if (each.load)
          require_no_failure(*each.load);
        if (each.load && (each.load->idle() || each.load->answered >= each.leaves_after))
          each.load.reset();
        if (!each.load && clients != 0) {
          --clients;
          arrive(each);
        }
      }
      return clients == 0 && std::ranges::none_of(present, [](const visitor& each) {
               return each.load.has_value();
             });
    });
  }

  void arrive(visitor& next) {
    const std::size_t target = chance_() % addresses_.size();
    const bool on_rxe = std::next(lasting_.begin(), static_cast<std::ptrdiff_t>(target))
                            ->connection()
                            .info()
                            .device.starts_with("rxe");
    const bool by_window = on_rxe && chance_() % 2 == 0;
    client_options options{.any_layout = chance_() % 2 == 0};
    options.transport.registration = by_window ? registration::window : registration::automatic;
    options.transport.remote_invalidation = chance_() % 2 == 0;
    // rxe breaks a connection when it retransmits a bind, as it does on a busy machine.
    next.load.emplace(calling_, addresses_[target], options, by_window);
    next.load->start(traffic::forms);
    next.leaves_after = chance_() % (2 * traffic::forms);
  }

  census count_at_rest() {
    wait("the server has only the lasting connections", [&] {
      std::ranges::for_each(lasting_, require_no_failure);
      return std::ranges::all_of(lasting_, &traffic::idle) &&
             serving_.count("connections_opened") - serving_.count("connections_closed") ==
                 lasting_.size();
    });
    calling_.run_for(std::chrono::milliseconds(on_device_ ? 100 : 10));
    return census::take({&serving_, &memory_}, on_device_);
  }

  context serving_{{.memory = pool_size}};
  engine first_{serving_};
  engine second_{serving_};
  std::size_t accepted_ = 0;
  std::list<server> servers_;
  std::list<engine_thread> threads_;

  std::vector<url> addresses_;
  bool on_device_ = false;
  std::minstd_rand chance_{1};
  std::size_t kills_ = 0;
  context memory_{{.memory = pool_size}};
  engine calling_{memory_};
  std::list<traffic> lasting_;
};

} // namespace

TEST_CASE("connections come and go, and nothing grows", "[soak]") {
  soak bed;
  const std::string findings =
      bed.run(std::chrono::seconds(number_from_environment("RPCRDMA_TEST_SOAK_SECONDS", 2)));
  CHECK(findings == "");
  bed.close_all();
}

TEST_CASE("the soak finds leaks that are planted", "[planted]") {
  std::list<std::string> forgotten;
  const std::string findings = soak().run({}, [&](soak& bed) {
    bed.forget_connections();
    forgotten.emplace_back(100'000, 'x');
  });
  std::cout << findings;
  const auto has_grown = [&](const std::string& name) {
    return findings.find(name + " grew") != std::string::npos;
  };
  CHECK(has_grown("heap") == counts_memory);
  for (const url& address : urls_under_test())
    CHECK(has_grown(address.scheme == scheme::rdma ? "qp" : "descriptors"));
}

// The soak starts this in another process, and kills it.
TEST_CASE("a client calls until it is killed", "[.victim]") {
  context memory;
  engine driver(memory);
  std::list<traffic> loads;
  for (const url& address : urls_under_test())
    loads.emplace_back(driver, address).start();
  REQUIRE(drive_until(driver, [&] { return loads.front().answered != 0; }));
  std::cout << "under way\n" << std::flush;
  driver.run_for(std::chrono::minutes(1));
  FAIL("nobody killed it");
}

} // namespace rpcrdma::test
