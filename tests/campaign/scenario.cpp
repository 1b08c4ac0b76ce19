// SPDX-License-Identifier: BSD-3-Clause
#include "campaign/scenario.hpp"

#include "simulator/profiles.hpp"

#include <algorithm>

namespace rpcrdma::campaign {

scenario::scenario(std::uint64_t seed, tally& seen)
    : random_(seed), device_(any_device()), hosts_{seed, device_, any_budget(), any_budget()},
      seen_(&seen), book_(hosts_.network, seen) {}

/// Half of the runs have a real adapter's profile. All have a short send queue, so that it fills.
sim::options scenario::any_device() {
  sim::options device = one_in(2) ? sim::profiles.at(below(sim::profiles.size()))
                                  : sim::options{.windows = !one_in(8),
                                                 .send_with_invalidate = !one_in(5),
                                                 .iwarp = one_in(8)};
  device.queue_depth = one_in(3) ? 8U : 32U;
  device.flushing = one_in(2) ? sim::flushing::at_once : sim::flushing::some_polls_later;
  return device;
}

std::string scenario::run() {
  book_.note(device_.name);
  book_.failures_expected = !one_in(8);
  return play(24, book_.failures_expected);
}

std::string scenario::run_with(sim::fault what, std::uint64_t after_steps) {
  book_.failures_expected = true;
  hosts_.network.inject(what, after_steps);
  return play(8, false);
}

connection_options scenario::any_options() {
  return test::with_echo_binding(
      {.inline_size = 1024 * (1 + below(2)),
       .credits = std::uint32_t(2 + below(6)),
       .backchannel_credits = 2,
       .registration = one_in(4) ? registration::region : registration::automatic,
       .remote_invalidation = !one_in(3),
       .peer_timeout = std::chrono::seconds(one_in(4) ? 9 : 120)});
}

void scenario::start_server() {
  server_.reset();
  try {
    server_.emplace(
        *hosts_.server.engine, server_address,
        [this](request call) {
          if (call.header().xid >= intruder_xid) {
            on_intruding_request(std::move(call));
            return;
          }
          accepted_ = call.connection();
          on_request(std::move(call), hosts_.server.context);
        },
        server_options{.transport = any_options()});
  } catch (const exception& failure) {
    book_.expect(failure.cause() == errc::no_device, "a server could not start: ", failure.what());
  }
}

void scenario::start_client() {
  client_.emplace(*hosts_.client.engine, server_address,
                  client_options{.transport = any_options(),
                                 .reconnect_attempts = std::uint32_t(1 + below(10)),
                                 .any_layout = one_in(2),
                                 .reserve_credit = one_in(4),
                                 .on_callback = [this](request call) {
                                   on_request(std::move(call), hosts_.client.context);
                                 }});
  calls_.clear();
}

ledger::entry& scenario::start_call(bool hasty) {
  std::vector<std::size_t> items(below(3));
  std::ranges::generate(items, [this] { return any_size(); });
  ledger::entry& added = book_.add(items, any_size());
  added.repeatable = one_in(2);

  const buffer memory =
      ledger::memory_of(added, ledger::memory_kind(below(3)), hosts_.client.context);
  const std::size_t size = added.arguments.size();
  const buffer result = memory.slice(size, memory.size() - size);
  message call(wire::call_header{added.xid, test::echo_program, 1, 1});
  call.append(memory.slice(0, size));
  calls_.push_back(
      client_->call(std::move(call),
                    {.results = {&result, items.empty() ? 0 : below(2)},
                     .timeout = std::chrono::milliseconds(hasty ? below(300) : 3'600'000),
                     .repeatable = added.repeatable,
                     .urgent = one_in(8)},
                    book_.handler_for(added)));
  return added;
}

void scenario::start_callback(bool hasty) {
  if (!accepted_.is_open())
    return;
  ledger::entry& added = book_.add({below(100)}, 4);
  message call(wire::call_header{added.xid, test::echo_program, 1, 1});
  call.lend(std::span(added.memory).first(added.arguments.size()));
  const std::chrono::milliseconds timeout(hasty ? below(300) : 3'600'000);
  callbacks_.emplace_back(
      accepted_, accepted_.call(std::move(call), {.timeout = timeout}, book_.handler_for(added)));
}

void scenario::on_request(request call, context& owner) {
  book_.on_run(call);
  if (&owner == &hosts_.client.context)
    book_.note("callback ran");
  if (one_in(3))
    held_.emplace_back(std::move(call), &owner);
  else
    answer(std::move(call), owner);
}

void scenario::answer(request call, context& owner) {
  if (one_in(3))
    book_.reply_from_own_memory(std::move(call), owner);
  else
    test::serve_echo(std::move(call));
}

void scenario::answer_one() {
  if (held_.empty())
    return;
  std::swap(held_[below(held_.size())], held_.back());
  auto [call, owner] = std::move(held_.back());
  held_.pop_back();
  answer(std::move(call), *owner);
}

std::string scenario::play(int turns, bool troubled) {
  try {
    start_server();
    start_client();
    for (int turn = 0; turn < turns; ++turn) {
      if (const std::size_t pick = below(10); pick < 4)
        start_call(troubled && one_in(4));
      else if (pick < 5)
        start_callback(troubled && one_in(4));
      else if (pick < 7 || !troubled)
        answer_one();
      else
        make_trouble();
      hosts_.step(below(one_in(4) ? 4 : 25));
    }
    wind_down();
    prove_recovery();
  } catch (const std::exception& thrown) {
    book_.expect(false, "an exception escaped: ", thrown.what());
  }
  return close();
}

/// No call that is left may need its deadline to complete.
void scenario::wind_down() {
  end_trouble();
  const auto all_over = [this] {
    while (!held_.empty())
      answer_one();
    return book_.all_completed();
  };
  book_.expect(hosts_.network.run_until(all_over, std::chrono::minutes(5)),
               "a call never completed");
  busy_steps_ = hosts_.network.steps();
}

void scenario::prove_recovery() {
  hosts_.network.heal();
  if (!server_)
    start_server();
  do
    answer_one();
  while (hosts_.network.step() || !held_.empty());
  book_.failures_expected = false;
  start_call(false);
  wind_down();
  hosts_.network.run();
  book_.expect(hosts_.network.live().open_keys == 0, "a key is live with no call in flight");
}

std::string scenario::close() {
  book_.failures_expected = true;
  end_trouble();
  held_.clear();
  client_.reset();
  server_.reset();
  std::string misuse = hosts_.close();
  // Misuse of the adapter is the cause of whatever else went wrong.
  if (!hosts_.network.violations().empty())
    return misuse;
  book_.audit();
  book_.expect(misuse.empty(), misuse);

  for (const test::simulation::host* each : {&hosts_.client, &hosts_.server})
    for (const counter& figure : each->context.counters())
      if (figure.value != 0 && !figure.is_gauge)
        seen_->events[figure.name] += figure.value;
  for (const sim::incident& each : hosts_.network.incidents())
    ++seen_->incidents[each];
  return book_.fault();
}

} // namespace rpcrdma::campaign
