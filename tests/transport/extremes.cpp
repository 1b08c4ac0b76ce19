// SPDX-License-Identifier: BSD-3-Clause

// Every option at zero, at its largest and below zero: it works, or it is refused by name.

#include "transport/rig.hpp"

#include <limits>

namespace rpcrdma::test {
namespace {

struct all_options {
  context_options memory;
  client_options calling;
  server_options serving;
};

enum class extreme : std::uint8_t { lowest, minus_one, zero, largest };

template <class T> void set_to(T& field, extreme which) {
  if constexpr (std::is_integral_v<T>) {
    field = which == extreme::largest ? std::numeric_limits<T>::max() : 0;
  } else {
    const std::array values{T::min(), T(-1), T::zero(), T::max()};
    field = values.at(std::size_t(which));
  }
}

struct option_case {
  std::string name;
  std::function<void(all_options&, extreme)> set;
  /// The extremes from this one on work.
  std::optional<extreme> works_from;
};

template <class T>
option_case of_both(const char* name, T connection_options::* field,
                    std::optional<extreme> works_from) {
  return {std::string("connection_options::") + name,
          [field](all_options& all, extreme which) {
            set_to(all.calling.transport.*field, which);
            set_to(all.serving.transport.*field, which);
          },
          works_from};
}

std::vector<option_case> option_cases() {
  return {
      of_both("inline_size", &connection_options::inline_size, {}),
      of_both("credits", &connection_options::credits, {}),
      of_both("backchannel_credits", &connection_options::backchannel_credits, {}),
      of_both("max_payload", &connection_options::max_payload, {}),
      of_both("connect_timeout", &connection_options::connect_timeout, extreme::largest),
      of_both("peer_timeout", &connection_options::peer_timeout, extreme::largest),
      {"context_options::memory", [](auto& all, extreme to) { set_to(all.memory.memory, to); },
       extreme::lowest},
      {"client_options::reconnect_attempts",
       [](auto& all, extreme to) { set_to(all.calling.reconnect_attempts, to); }, extreme::lowest},
      {"client_options::reconnect_delay",
       [](auto& all, extreme to) { set_to(all.calling.reconnect_delay, to); }, extreme::zero},
      {"client_options::max_reconnect_delay",
       [](auto& all, extreme to) { set_to(all.calling.max_reconnect_delay, to); }, extreme::zero},
      {"server_options::stall_timeout",
       [](auto& all, extreme to) { set_to(all.serving.stall_timeout, to); }, extreme::largest},
  };
}

} // namespace

TEST_CASE("an option at an extreme works, or is refused by name") {
  const fabric_case fabric = GENERATE(simulated_fabric(), fabric_case{.name = "iwarp"});
  for (const option_case& each : option_cases()) {
    for (const extreme which :
         {extreme::lowest, extreme::minus_one, extreme::zero, extreme::largest}) {
      CAPTURE(fabric.name, each.name, which);
      all_options all;
      each.set(all, which);
      if (each.works_from && which >= *each.works_from) {
        pair_rig rig(fabric, all.calling, all.serving, all.memory);
        CHECK(
            rig.finish(rig.start(patterned(9000), {.max_reply = 10'000})).echoed(patterned(9000)));
      } else {
        CHECK_THROWS_WITH(pair_rig(fabric, all.calling, all.serving), Catch::Contains(each.name));
      }
    }
  }
}

TEST_CASE("the longest reconnect delays mean waiting, and do not wrap round to none") {
  constexpr auto longest = std::chrono::milliseconds::max();
  const auto first_delay = GENERATE_COPY(longest, longest / 2 + std::chrono::milliseconds(1));
  pair_rig rig(simulated_fabric(),
               {.reconnect_delay = first_delay, .max_reconnect_delay = longest});
  rig.warm_up();
  rig.service.reset();
  rig.settle();
  const call_record& record = rig.start(byte_string(), {.timeout = std::chrono::hours(1)});
  rig.settle();
  rig.listen();
  rig.bed.run_for(std::chrono::minutes(61));
  CHECK(record.failure == errc::timed_out);
  CHECK(rig.served == 1);
}

TEST_CASE("a call's timeout and sizes at their extremes") {
  using std::chrono::nanoseconds;
  pair_rig rig;
  rig.warm_up();
  rig.hold = true;
  for (const nanoseconds none : {nanoseconds::min(), nanoseconds(-1), nanoseconds::zero()})
    CHECK(rig.finish(rig.start(byte_string(), {.timeout = none})).failure == errc::timed_out);
  const call_record& patient = rig.start(byte_string(), {.timeout = nanoseconds::max()});
  rig.bed.run_for(std::chrono::hours(24 * 365));
  CHECK_FALSE(patient.done());

  constexpr std::size_t largest = std::numeric_limits<std::size_t>::max();
  CHECK_THAT(rig.finish(rig.start(byte_string(), {.max_reply = largest})).failure.detail(),
             Catch::Contains("call_options::max_reply"));
  CHECK_THROWS_AS(rig.bed.client.context.allocate(largest), exception);
  CHECK_THROWS_AS(rig.held.front().reply_buffer(largest), exception);
}

TEST_CASE("an engine's spin and time limits at their extremes") {
  using std::chrono::microseconds;
  const microseconds spin =
      GENERATE(microseconds::min(), microseconds(-1), microseconds::max() - microseconds(1));
  context owner;
  engine driver(owner, {.spin = spin});
  const server service(driver, "iwarp://127.0.0.1:0", serve_echo,
                       {.max_connections = std::numeric_limits<std::size_t>::max()});
  call_record record;
  record.then = [&] { driver.stop(); };
  client calling(driver, service.address());
  driver.run_for(std::chrono::nanoseconds::min());
  calling.call(calling.start_call(echo_program, 1, 1), record.handler());
  driver.run_for(std::chrono::nanoseconds::max());
  CHECK(record.echoed({}));
}

} // namespace rpcrdma::test
