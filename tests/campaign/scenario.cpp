// SPDX-License-Identifier: BSD-3-Clause
#include "campaign/scenario.hpp"

#include <algorithm>

namespace rpcrdma::campaign {

std::string scenario::run() {
  book_.failures_expected = !one_in(8);
  return play(24, book_.failures_expected);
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
  listen([this](request call) {
    if (call.header().xid >= intruder_xid) {
      on_intruding_request(std::move(call));
      return;
    }
    accepted_ = call.connection();
    on_request(std::move(call), context_of(side::server));
  });
}

void scenario::start_client() {
  client_.emplace(engine_of(side::client), server_address(),
                  client_options{.transport = any_options(),
                                 .reconnect_attempts = std::uint32_t(1 + below(10)),
                                 .any_layout = one_in(2),
                                 .reserve_credit = one_in(4),
                                 .on_callback =
                                     [this](request call) {
                                       on_request(std::move(call), context_of(side::client));
                                     },
                                 .connections = std::uint32_t(one_in(3) ? 2 + below(3) : 1)});
  calls_.clear();
}

ledger::entry& scenario::start_call(bool hasty) {
  std::vector<std::size_t> items(below(3));
  std::ranges::generate(items, [this] { return any_size(); });
  ledger::entry& added = book_.add(items, any_size());
  added.repeatable = one_in(2);

  const buffer memory =
      ledger::memory_of(added, ledger::memory_kind(below(4)), context_of(side::client));
  const std::size_t size = added.arguments.size();
  const buffer result = memory.slice(size, memory.size() - size);
  message call(wire::call_header{added.xid, test::echo_program, 1, 1});
  call.append(memory.slice(0, size));
  const connection chosen = client_->connection();
  const bool is_bound = chosen.is_open() && one_in(8);
  if (is_bound)
    book_.note("call named its connection");
  calls_.push_back(
      client_->call(std::move(call),
                    {.results = {&result, items.empty() ? 0 : below(2)},
                     .timeout = std::chrono::milliseconds(hasty ? below(300) : 3'600'000),
                     .repeatable = added.repeatable,
                     .urgent = one_in(8),
                     .via = is_bound ? &chosen : nullptr},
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
  if (&owner == &context_of(side::client))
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

void scenario::answer_all() {
  while (!held_.empty())
    answer_one();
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
      step(below(one_in(4) ? 4 : 25));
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
    answer_all();
    return book_.all_completed();
  };
  book_.expect(run_until(all_over, std::chrono::minutes(5)), "a call never completed");
}

void scenario::prove_recovery() {
  heal();
  book_.failures_expected = false;
  start_call(false);
  wind_down();
  check_at_rest();
}

std::string scenario::close() {
  book_.failures_expected = true;
  end_trouble();
  held_.clear();
  client_.reset();
  server_.reset();
  // Misuse of the adapter is the cause of whatever else went wrong.
  std::string misuse = close_hosts();
  if (misuse.starts_with("the adapter was misused"))
    return misuse;
  book_.audit();
  book_.expect(misuse.empty(), misuse);

  for (const side each : {side::client, side::server})
    for (const counter& figure : context_of(each).counters())
      if (figure.value != 0 && !figure.is_gauge)
        seen_->events[figure.name] += figure.value;
  return book_.fault();
}

} // namespace rpcrdma::campaign
