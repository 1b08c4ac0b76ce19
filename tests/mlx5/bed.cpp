// SPDX-License-Identifier: BSD-3-Clause
#include "mlx5/bed.hpp"

#include "support/words.hpp"

#include <algorithm>

namespace rpcrdma::test::mlx5 {
namespace {

constexpr const char* mock_address = "rdma://127.0.0.1:20049";

} // namespace

bool can_run() {
  static const bool found = has_provider();
  if (!found)
    skip(no_provider);
  return found;
}

bed::bed(const connection_options& options, context_options shared) : machine(std::move(shared)) {
  adapter.record = &posted;
  responder.emplace(
      driver, mock_address, [this](request asked) { answer(std::move(asked)); },
      server_options{
          .transport = options,
          .on_connect = [this](const connection&) { ++accepted; },
          .on_close = [this](const connection&, const error& cause) { server_loss = cause; }});
  requester.emplace(driver, mock_address,
                    client_options{.transport = options,
                                   .reconnect_attempts = 0,
                                   .on_close = [this](const connection&, const error& cause) {
                                     client_loss = cause;
                                   }});
}

bed::~bed() {
  ignored.clear();
  requester.reset();
  responder.reset();
  CHECK(run_until([&] { return system.queue_pairs.empty(); }));
  settle();
  CHECK(system.pinned_bytes() == 0);
  CHECK(budgeted_bytes() == 0);
}

bool bed::run_until(const std::function<bool()>& done) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!done() && std::chrono::steady_clock::now() < limit)
    driver.run_once(std::chrono::milliseconds(10));
  return done();
}

void bed::settle() {
  while (driver.poll() != 0) {
  }
}

void bed::connect() {
  REQUIRE(call(start_call()).detail() == "");
  settle();
  REQUIRE(system.queue_pairs.size() == 2);
  posted.clear();
}

message bed::start_call(procedure wanted) {
  return requester->start_call(0x2004'9002, 1, static_cast<std::uint32_t>(wanted));
}

error bed::call(message sent, const call_options& options) {
  outcome_.reset();
  requester->call(std::move(sent), options, [this](const error& failure, const reply& answered) {
    outcome_ = failure;
    if (failure)
      return;
    reader from = answered.results();
    results.resize(from.remaining());
    from.copy(results);
  });
  if (!run_until([&] { return outcome_.has_value(); }))
    return {errc::timed_out, "the call has not ended"};
  return *outcome_;
}

void bed::hold(message sent, const call_options& options) {
  requester->call(std::move(sent), options,
                  [this](const error& failure, const reply&) { held_outcome = failure; });
  REQUIRE(run_until([&] { return !ignored.empty(); }));
}

void bed::echo_by_chunks(std::size_t size) {
  const buffer argument = owner.allocate(size);
  const buffer result = owner.allocate(size);
  std::ranges::copy(patterned(size, size), argument.data());
  message sent = start_call();
  sent.append_placeable(argument);
  REQUIRE(call(std::move(sent), {.results = {&result, 1}}).detail() == "");
  CHECK(std::memcmp(argument.data(), result.data(), size) == 0);
}

void bed::answer(request asked) {
  if (asked.header().procedure == static_cast<std::uint32_t>(procedure::ignore)) {
    ignored.push_back(std::move(asked));
    return;
  }
  message answered = asked.start_reply();
  reader from = asked.arguments();
  if (asked.write_chunk_count() != 0) {
    const buffer item = asked.reply_buffer(asked.write_chunk_room(0));
    if (from.u32() == item.size())
      from.copy(item.bytes());
    answered.append_placeable(item);
  } else if (from.remaining() != 0) {
    from.copy(answered.extend(from.remaining()));
  }
  asked.reply(std::move(answered));
}

std::vector<send_entry> bed::posted_by(std::uint32_t queue_pair) const {
  std::vector<send_entry> found = posted;
  std::erase_if(found, [&](const send_entry& each) { return each.queue_pair() != queue_pair; });
  return found;
}

std::size_t bed::budgeted_bytes() { return detail::access::loop(driver).memory().pinned_bytes(); }

} // namespace rpcrdma::test::mlx5
