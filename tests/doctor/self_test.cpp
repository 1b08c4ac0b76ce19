// SPDX-License-Identifier: BSD-3-Clause
// The self-test on simulated devices, sound and faulty.

#include "doctor/self_test.hpp"

#include "doctor/message_trial.hpp"
#include "simulator/profiles.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <fmt/format.h>

#include <future>
#include <regex>

namespace rpcrdma::test {
namespace {

/// A machine whose one device is simulated.
class simulated_machine {
public:
  explicit simulated_machine(const sim::options& device = {}, std::uint64_t seed = 1)
      : network(seed, device) {
    put("proc/sys/kernel/osrelease", "6.1.0-9-amd64");
    put("sys/class/infiniband_verbs/abi_version", "6");
    put("sys/class/misc/rdma_cm/dev", "10:58");
    put("sys/class/infiniband/sim0/node_type", "1: CA");
    put("sys/class/infiniband/sim0/ports/1/state", "4: ACTIVE");
    put("sys/class/infiniband/sim0/ports/1/link_layer", "Ethernet");
  }

  void put(const std::string& name, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(top_ / name).parent_path());
    write_file(top_ / name, line + "\n");
  }

  const doctor::report& run() {
    const doctor::machine host{
        .root = top_.path(), .memlock_limit = 8 << 20, .query_device = [](auto&&...) {
          return doctor::device_details{
              1024, 0x2c9, 4126, "22.36.1010", "libibverbs.so.1.14.44.0", "libmlx5.so.1.24.44.0"};
        }};
    return report_ = doctor::self_test(place, options, host);
  }

  /// Each result of that verdict in the last run as "check: text", one a line.
  [[nodiscard]] std::string said(doctor::verdict wanted) const {
    std::string text;
    for (const doctor::entry& each : report_.all(wanted))
      text += fmt::format("{}: {}\n", each.check, each.text);
    return text;
  }
  [[nodiscard]] std::string findings() const { return said(doctor::verdict::finding); }

  sim::network network;
  connection_options options{.max_payload = 16384};
  doctor::loopback_options place{
      .address = "rdma://192.0.2.1:21000",
      .on_engine = [this](engine& member) { network.attach(member); },
      .run = [this](engine&, const auto& done, auto limit) { network.run_until(done, limit); }};

private:
  temporary_directory top_;
  doctor::report report_;
};

std::ptrdiff_t matches_in(const std::string& text, const std::string& pattern) {
  UNSCOPED_INFO(text);
  const std::regex wanted(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), wanted), {});
}

} // namespace

TEST_CASE("the self-test passes on the simulator, in every mode") {
  const auto seed = GENERATE(range(std::uint64_t{1}, std::uint64_t{5}));
  CAPTURE(seed);
  simulated_machine host({.locked_memory = 8 << 20}, seed);
  host.options = {};
  host.run();
  CHECK(host.findings() + host.said(doctor::verdict::note) == "");
  const std::string passed = host.said(doctor::verdict::ok);
  CHECK(matches_in(passed, "auto picks window on sim0: .") == 1);
  for (const std::string mode :
       {"auto, remote", "auto, local", "window, remote", "window, local", "region, local"}) {
    CHECK(matches_in(passed, "messages: " + mode + ".* up to 1048576 bytes") == 1);
    CHECK(matches_in(passed, "dead keys: " + mode) == 1);
  }
  CHECK_THAT(host.said(doctor::verdict::skipped), Catch::StartsWith("mode: region, remote"));
  // The adapter itself has refused one Write and one Read in each mode, and nothing else.
  CHECK(host.network.refusals().size() == 10);
  CHECK(host.network.violations().empty());
  CHECK(host.network.live().total() == 0);
}

TEST_CASE("the self-test passes on every profile, within 8 MiB of locked memory") {
  sim::options device = GENERATE(from_range(sim::profiles));
  const auto seed = GENERATE(range(std::uint64_t{1}, std::uint64_t{4}));
  CAPTURE(device.name, seed);
  device.locked_memory = 8 << 20;
  simulated_machine host(device, seed);
  if (seed == 1)
    host.options = {};
  host.run();
  CHECK(host.findings() + host.said(doctor::verdict::note) == "");
  const bool binds = device.windows && device.binding == sim::binding::works;
  const std::string passed = host.said(doctor::verdict::ok);
  CHECK(matches_in(passed, fmt::format("auto picks {} on {}: .", binds ? "window" : "region",
                                       device.name)) == 1);
  CHECK(matches_in(passed, "messages: ") == (binds ? 5 : 2));
  CHECK(matches_in(passed, "dead keys: ") == (binds ? 5 : 2));
  CHECK(host.network.violations().empty());
  CHECK(host.network.live().total() == 0);
}

TEST_CASE("the self-test fails on a device that leaves keys alive, and names the key") {
  const bool windows = GENERATE(true, false);
  const bool iwarp = GENERATE(false, true);
  CAPTURE(windows, iwarp);
  simulated_machine host({.windows = windows, .iwarp = iwarp, .leaves_keys_alive = true});
  const std::string alive = ".*key 0x[0-9a-f]{8} is still alive: the peer changed the memory"
                            ".*key 0x[0-9a-f]{8} is still alive: the peer read the memory";
  host.run();
  CHECK(matches_in(host.findings(), "dead keys: auto" + alive) == (windows ? 2 : 1));
  CHECK(matches_in(host.findings(), "dead keys: window" + alive) == (windows ? 2 : 0));
  CHECK(matches_in(host.findings(), "dead keys: region" + alive) == 1);
  CHECK(matches_in(host.said(doctor::verdict::ok), "dead keys") == 0);
}

TEST_CASE("windows that fail are no finding if auto avoids them") {
  SECTION("every bind fails, as on a virtual function") {
    const auto how =
        GENERATE(sim::binding::completes_with_error, sim::binding::refused_when_posted);
    simulated_machine host({.binding = how});
    host.run();
    CHECK(host.findings() == "");
    CHECK(matches_in(host.said(doctor::verdict::ok), "auto picks region on sim0: a trial of") == 1);
    CHECK(matches_in(host.said(doctor::verdict::skipped), "mode: window: a trial of") == 1);
  }
  SECTION("a bind fails now and then") {
    simulated_machine host;
    host.network.inject(sim::fault::failed_bind);
    bool auto_is_over = false;
    host.place.on_step = [&, struck = false](const std::string& step) mutable {
      auto_is_over = auto_is_over || step == "disconnecting";
      if (auto_is_over && step.ends_with("(Write chunk)") && !std::exchange(struck, true))
        host.network.inject(sim::fault::failed_bind);
    };
    host.run();
    CHECK(host.findings() == "");
    CHECK(matches_in(host.said(doctor::verdict::note),
                     "window, remote.*MW_BIND_ERR.*auto does not pick") == 1);
  }
}

TEST_CASE("the self-test skips what a device lacks, and says why") {
  SECTION("windows") {
    simulated_machine host({.windows = false});
    host.run();
    CHECK(host.findings() == "");
    CHECK(matches_in(host.said(doctor::verdict::ok), "auto picks region on sim0: .*windows") == 1);
    CHECK(matches_in(host.said(doctor::verdict::skipped), "window: .*no type 2 memory windows") ==
          1);
  }
  SECTION("Send with Invalidate, although the device claims it") {
    simulated_machine host({.refuses_send_with_invalidate = true});
    host.run();
    CHECK(host.findings() == "");
    CHECK(matches_in(host.said(doctor::verdict::skipped), "carried out no Send with Invalidate") ==
          2);
  }
  SECTION("Send with Invalidate") {
    simulated_machine host({.send_with_invalidate = false});
    host.run();
    CHECK(host.findings() == "");
    CHECK(matches_in(host.said(doctor::verdict::skipped), "cannot post a Send with Invalidate") ==
          2);
  }
}

TEST_CASE("a failure in the mode that auto picks is a finding, and the other trials still run") {
  simulated_machine host;
  host.place.on_step = [&, struck = false](const std::string& step) mutable {
    if (step.ends_with("(Write chunk)") && !std::exchange(struck, true))
      host.network.inject(sim::fault::failed_bind);
  };
  CHECK(host.run().all(doctor::verdict::finding).size() == 1);
  CHECK(matches_in(host.findings(), "auto, remote.* 5121 bytes .Write chunk.*MW_BIND_ERR") == 1);
  CHECK(matches_in(host.said(doctor::verdict::ok), "dead keys") == 5);
}

TEST_CASE("a connection that breaks before the key is tried does not pass for a refusal") {
  simulated_machine host;
  host.place.on_step = [&, last = std::string()](const std::string& step) mutable {
    if (std::exchange(last, step) != step && step.starts_with("ending key"))
      host.network.inject(sim::fault::disconnect);
  };
  host.run();
  CHECK(matches_in(host.findings(), "dead keys: .*while ending key") == 5);
}

TEST_CASE("the message trial notices a wrong form, and a wrong byte") {
  simulated_machine host;
  std::span<std::byte> victim;
  const context* pool = nullptr;
  host.place.on_step = [&](const std::string&) {
    if (!victim.empty() && pool->count("memory_in_use_bytes") != 0 &&
        host.network.live().open_keys == 0)
      std::ranges::fill(victim, std::byte{0x77});
  };
  doctor::loopback place(host.place);
  pool = &place.context();
  doctor::message_trial trial(place, host.options);
  SECTION("a short item goes inline") {
    CHECK_THROWS_WITH(trial.exchange(doctor::both_chunks, 100),
                      Catch::Contains("read_chunks rose by 0"));
  }
  SECTION("the argument changes once the call is made") {
    // The pool hands out next the block that it got back last.
    victim = place.context().allocate(10000).bytes().subspan(5000, 8);
    CHECK_THROWS_WITH(trial.exchange(doctor::both_chunks, 10000),
                      Catch::Contains("the argument is damaged: byte 4939 of 10000 is 0x77"));
  }
}

TEST_CASE("the self-test admits nobody else, even from its own address") {
  const auto seed = GENERATE(range(std::uint64_t{1}, std::uint64_t{5}));
  CAPTURE(seed);
  simulated_machine host({}, seed);
  context owner;
  engine driver(owner);
  host.network.attach(driver);
  int admitted = 0;
  int rejected = 0;
  std::deque<client> strangers;
  host.place.on_step = [&](const std::string& step) {
    if (step == "connecting")
      strangers.emplace_back(
          driver, host.place.address,
          client_options{.on_connect = [&](const connection&) { ++admitted; },
                         .on_close =
                             [&](const connection&, const error& why) {
                               rejected += why.detail().ends_with("by the listener") ? 1 : 0;
                             }});
  };
  host.run();
  CHECK(host.findings() == "");
  CHECK(admitted == 0);
  CHECK(rejected > 0);
}

TEST_CASE("a device that stops answering fails each trial at its deadline") {
  simulated_machine host;
  engine* tested = nullptr;
  host.place.on_engine = [&](engine& member) { host.network.attach(*(tested = &member)); };
  host.place.on_step = [&](const std::string& step) {
    host.network.freeze(*tested, step.starts_with("moving") || step.starts_with("trying"));
  };
  CHECK_FALSE(host.run().abandoned);
  CHECK(matches_in(host.findings(), "messages: .*no answer in 5000 ms") == 5);
  CHECK(matches_in(host.findings(), "dead keys: .*no answer in 5000 ms") == 5);
}

TEST_CASE("a step that is blocked in the driver is reported, and left behind") {
  simulated_machine host;
  std::promise<void> release;
  // The thread that is left behind holds the last copy of this until it has ended.
  auto ended = std::make_shared<std::promise<void>>();
  const std::future<void> end = ended->get_future();
  host.place.limit = std::chrono::milliseconds(200);
  host.place.on_step = [released = release.get_future().share(),
                        ended = std::move(ended)](const std::string& step) {
    if (step == "disconnecting")
      released.wait();
  };
  CHECK(host.run().abandoned);
  CHECK_THAT(host.findings(),
             Catch::Contains("blocked for over 200 ms while disconnecting (auto, remote"));
  CHECK(matches_in(host.said(doctor::verdict::ok), "messages: auto") == 1);
  host.place.on_step = {};
  release.set_value();
  end.wait();
}

TEST_CASE("the self-test describes the machine and the device") {
  simulated_machine host;
  const auto [file, is_virtual] = GENERATE(table<std::string, std::string>(
      {{"physfn/vendor", "yes"}, {"sriov_totalvfs", "no"}, {"class", "unknown;.*"}}));
  host.put("sys/class/infiniband/sim0/device/vendor", "0x15b3");
  host.put("sys/class/infiniband/sim0/device/" + file, "8");
  std::string facts;
  for (const doctor::fact& each : host.run().facts)
    facts += fmt::format("{}={}\n", each.name, each.value);
  for (const std::string& line : std::vector<std::string>{
           "kernel=6.1.0-9-amd64 on .+", "locked_memory_limit=8192 KiB", "cap_ipc_lock=no",
           "device=sim0", "vendor_id=0x02c9", "part_id=4126", "firmware=22.36.1010",
           "link_layer=RoCE", "port_state=ACTIVE", "mtu=1024", "rdma_core=44.0",
           "provider=libmlx5.so.1.24.44.0", "virtual_function=" + is_virtual}) {
    CAPTURE(line);
    CHECK(matches_in(facts, line + "\n") == 1);
  }
}

} // namespace rpcrdma::test
