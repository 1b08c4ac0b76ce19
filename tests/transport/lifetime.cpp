// SPDX-License-Identifier: BSD-3-Clause

// Threads, and every order of destruction.

#include "transport/rig.hpp"

#include <future>
#include <thread>

namespace rpcrdma::test {

TEST_CASE("connections spread over engines, and replies come from any thread") {
  context shared;
  std::array<engine, 2> engines{engine(shared), engine(shared)};
  std::mutex mutex;
  std::vector<std::future<void>> workers;
  std::size_t turn = 0;
  std::optional<server> service;
  service.emplace(
      engines[0], "iwarp://127.0.0.1:0",
      [&](request call) {
        const std::scoped_lock lock(mutex);
        workers.push_back(std::async(std::launch::async, serve_echo, std::move(call)));
      },
      server_options{.transport = with_echo_binding(),
                     .on_accept = [&](const endpoint&) { return &engines.at(turn++ % 2); }});
  std::thread first([&] { engines[0].run(); });
  std::thread second([&] { engines[1].run(); });

  engine own(shared);
  std::deque<call_record> records;
  std::deque<client> clients;
  const auto arguments_of = [](std::size_t index) { return echo_arguments({index * 211}); };
  for (std::size_t index = 0; index < 120; ++index) {
    if (index < 4)
      clients.emplace_back(own, service->address(),
                           client_options{.transport = with_echo_binding()});
    message call = clients[index % 4].start_call(echo_program, 1, 1);
    call.append(arguments_of(index));
    clients[index % 4].call(std::move(call), records.emplace_back().handler());
  }
  while (!std::ranges::all_of(records, &call_record::done))
    own.run_once();
  engines[0].post([&] {
    service.reset();
    engines[0].stop();
    engines[1].stop();
  });
  first.join();
  second.join();
  for (std::size_t index = 0; index < records.size(); ++index)
    CHECK(records[index].echoed(arguments_of(index)));
}

TEST_CASE("a request outlives its connection, server, engine and context") {
  request survivor;
  {
    pair_rig rig;
    rig.hold = true;
    rig.start(patterned(9000), {.max_reply = 10'000});
    rig.wait([&] { return rig.served == 1; });
    survivor = std::move(rig.held.front());
  }
  CHECK(flat(survivor.body(), 40) == patterned(9000));
  CHECK_FALSE(survivor.connection().is_open());
  CHECK(survivor.reply_buffer(50'000).size() == 50'000);
  error outcome;
  std::thread([&] {
    survivor.reply(echo_of(survivor), [&](const error& why) { outcome = why; });
  }).join();
  CHECK(outcome == errc::closed);
  CHECK_THROWS_AS(survivor.discard(), exception);
}

TEST_CASE("destroying a client completes its calls, from a handler too") {
  pair_rig rig;
  rig.warm_up();
  rig.hold = true;
  call_record& answered = rig.start(byte_string());
  const call_record& exposed = rig.start(patterned(9000));
  rig.wait([&] { return rig.held.size() == 2; });
  if (GENERATE(false, true)) {
    answered.then = [&] { rig.ours.reset(); };
    rig.answer_first();
    rig.finish(answered);
  } else {
    rig.ours.reset();
  }
  CHECK(exposed.completions == 1);
  CHECK(exposed.failure == errc::cancelled);
  CHECK(rig.bed.network->live().open_keys == 0);
}

TEST_CASE("an engine may go before its client and server") {
  context shared;
  std::optional<engine> driver(std::in_place, shared);
  request held;
  const server service(*driver, "iwarp://127.0.0.1:0",
                       [&](request call) { held = std::move(call); });
  call_record record;
  client calling(*driver, service.address());
  calling.call(calling.start_call(echo_program, 1, 1), record.handler());
  while (!held && !record.done())
    driver->run_once();
  driver.reset();
  CHECK(record.failure == errc::closed);
  CHECK_THROWS_AS(calling.call(message(), {}), exception);
}

TEST_CASE("a server may be destroyed from its own handler, and started again") {
  pair_rig rig;
  rig.handler = [&](const request&) { rig.service.reset(); };
  CHECK(rig.finish(rig.start(byte_string())).failure == errc::connection_lost);
  CHECK(rig.bed.network->live().listeners == 0);
  rig.handler = serve_echo;
  rig.listen();
  rig.warm_up();
  rig.service->stop_listening();
  rig.warm_up();
}

TEST_CASE("a server that throws loses that connection, and the exception surfaces") {
  pair_rig rig;
  rig.handler = [](const request&) { throw std::domain_error("from a handler"); };
  call_record& record = rig.start(byte_string());
  CHECK_THROWS_AS(rig.bed.network->run(), std::domain_error);
  CHECK(rig.finish(record).failure == errc::connection_lost);
}

} // namespace rpcrdma::test
