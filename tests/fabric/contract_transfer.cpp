// SPDX-License-Identifier: BSD-3-Clause
#include "contract.hpp"

namespace rpcrdma::test {
namespace {

using fabric::use;

TEST_CASE("Sends of any size arrive whole and in order, both ways", "[contract][transfer]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_connection link(bed);
  link.server.on_arrival = [&] { link.server.send(link.server.received.back().bytes); };
  const std::vector<std::size_t> sizes{1, 2, 3, 4, 28, 79, 81, 219, 221, 1024, 4093, 4096};
  for (const std::size_t size : sizes)
    link.client.send(patterned(size));
  CHECK(link.client.completions == 0); // Posting never calls back.

  REQUIRE(bed.run_until([&] { return link.client.received.size() == sizes.size(); }));
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    CHECK(same_bytes(link.client.received[i].bytes, patterned(sizes[i])));
    CHECK_FALSE(link.client.received[i].invalidated.has_value());
  }
  await_completions(bed, link.client, sizes.size());
  await_completions(bed, link.server, sizes.size());
}

TEST_CASE("the longest inline threshold works", "[contract][transfer]") {
  FOR_EACH_FABRIC(fabric);
  constexpr std::size_t longest = std::size_t{256} << 10U;
  testbed bed(fabric);
  raw_connection link(bed, {.send_size = longest,
                            .receive_size = longest,
                            .receives = 4,
                            .min_receives = 4,
                            .sends = 4});
  const std::vector<byte_string> messages{patterned(longest, 1), patterned(100'001, 2),
                                          patterned(8, 3)};
  for (const byte_string& message : messages)
    link.client.send(message);
  REQUIRE(bed.run_until([&] { return link.server.received.size() == messages.size(); }));
  for (std::size_t i = 0; i < messages.size(); ++i)
    CHECK(same_bytes(link.server.received[i].bytes, messages[i]));
}

TEST_CASE("receives are posted again, and unsignalled Sends free their slots", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  constexpr std::uint32_t depth = 8;
  const std::uint32_t total = fabric.on_device ? 400 : 2000;
  testbed bed(fabric);
  raw_connection link(bed, {.receives = depth, .sends = 2 * depth});
  const auto post = [](raw_peer& from, std::uint32_t number) {
    wire::store32(from.pair->send(4, std::nullopt, nullptr), number);
  };
  const auto latest = [](raw_peer& at) { return wire::load32(at.received.back().bytes.data()); };
  std::uint32_t sent = 0;
  std::uint32_t in_order = 0;
  link.server.on_arrival = [&] { post(link.server, latest(link.server)); };
  link.client.on_arrival = [&] {
    in_order += latest(link.client) == in_order ? 1U : 0U;
    if (sent < total)
      post(link.client, sent++);
  };
  while (sent < depth)
    post(link.client, sent++);
  CHECK(bed.run_until([&] { return link.client.received.size() == total || link.client.failure; }));
  CHECK(link.client.failure.detail() + link.server.failure.detail() == "");
  CHECK(in_order == total);
}

TEST_CASE("a Send longer than the receive breaks the connection", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_connection link(bed, {.send_size = 2048, .receive_size = 1024});
  link.client.send(patterned(1025));
  await_failure(bed, link.server);
  await_failure(bed, link.client);
  CHECK(link.server.received.empty());
}

TEST_CASE("a Write places its bytes, and no others, before a later Send", "[contract][transfer]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_connection link(bed);
  for (const std::size_t size : {1U, 4095U, 64'705U, 1U << 20U}) {
    CAPTURE(size);
    constexpr std::size_t margin = 333;
    const byte_string data = patterned(size, 1);
    byte_string expected = patterned(size + 2 * margin, 2);
    const buffer target = filled(bed.client, expected);
    std::ranges::copy(data, expected.begin() + margin);
    const wire::segment whole = offer(bed, link, target, use::remote_write);
    CHECK(whole.length == target.size());

    bool placed = false;
    link.client.on_arrival = [&] { placed = same_bytes(target.bytes(), expected); };
    link.server.write(filled(bed.server, data), part_of(whole, margin, size));
    tell(bed, link.server, link.client);
    CHECK(placed);
  }
  await_completions(bed, link.server, 8);
}

TEST_CASE("a Write's source may be reused once a later Send has completed",
          "[contract][transfer]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_connection link(bed);
  const byte_string data = patterned(16'384, 1);
  const buffer target = filled(bed.client, patterned(data.size(), 2));
  const buffer source = filled(bed.server, data);
  const wire::segment whole = offer(bed, link, target, use::remote_write);
  const std::size_t completions = link.server.completions;
  const std::size_t arrivals = link.client.received.size();
  link.server.pair->write(link.server.pin(source, use::local), 0, whole, nullptr);
  link.server.send(patterned(4));

  // On iWARP both complete while the peer's socket still holds them.
  const auto is_complete = [&] { return link.server.completions > completions; };
  for (int tries = 0; tries < 100 && !bed.network && !is_complete(); ++tries)
    bed.server.engine.run_once(std::chrono::milliseconds(10));
  REQUIRE(bed.run_until(is_complete));
  std::ranges::fill(source.bytes(), std::byte{0});
  REQUIRE(bed.run_until([&] { return link.client.received.size() > arrivals; }));
  CHECK(same_bytes(target.bytes(), data));
}

TEST_CASE("a Read fetches its bytes, and touches no others", "[contract][transfer]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_connection link(bed);
  for (const std::size_t size : {1U, 4095U, 64'705U, 1U << 20U}) {
    CAPTURE(size);
    constexpr std::size_t margin = 333;
    const byte_string data = patterned(size + margin, 1);
    byte_string expected = patterned(size + 2 * margin, 2);
    const buffer sink = filled(bed.server, expected);
    std::copy(data.begin() + margin, data.end(), expected.begin() + margin);
    const wire::segment whole = offer(bed, link, filled(bed.client, data), use::remote_read);

    link.server.pair->read(link.server.pin(sink, use::read_sink), margin,
                           part_of(whole, margin, size), &link.server);
    await_completions(bed, link.server, link.server.completions + 1);
    CHECK(same_bytes(sink.bytes(), expected));
  }
}

TEST_CASE("lent memory and the application's regions can be used at both ends", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  const bool lent = GENERATE(true, false);
  byte_string source = patterned(10'001, 1);
  byte_string relay(source.size());
  byte_string target(source.size());
  testbed bed(fabric);
  raw_connection link(bed);
  const auto wrap = [lent](testbed::host& owner, byte_string& memory) {
    return lent ? buffer::lend(memory) : owner.context.register_region(memory);
  };
  const buffer between = wrap(bed.server, relay);

  link.server.read(between, offer(bed, link, wrap(bed.client, source), use::remote_read));
  await_completions(bed, link.server, 1);
  link.server.write(between, offer(bed, link, wrap(bed.client, target), use::remote_write));
  tell(bed, link.server, link.client);
  CHECK(same_bytes(target, source));
}

TEST_CASE("chains longer than any queue complete in order", "[contract][transfer]") {
  struct ticket final : fabric::completion {
    std::vector<const ticket*>* log = nullptr;
    void on_complete() override { log->push_back(this); }
  };
  FOR_EACH_FABRIC(fabric);
  const bool writing = GENERATE(true, false);
  const std::size_t count = fabric.on_device ? 600 : 1500;
  constexpr std::size_t piece = 13;
  std::vector<ticket> tickets(count);
  std::vector<const ticket*> log;
  testbed bed(fabric);
  raw_connection link(bed);
  const buffer near = filled(bed.server, patterned(count * piece, 1));
  const buffer far = filled(bed.client, patterned(count * piece, 2));
  const wire::segment whole = offer(bed, link, far, writing ? use::remote_write : use::remote_read);
  const fabric::pin& local = link.server.pin(near, writing ? use::local : use::read_sink);

  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t at = (count - 1 - i) * piece;
    tickets[i].log = &log;
    if (writing)
      link.server.pair->write(local, at, part_of(whole, at, piece), &tickets[i]);
    else
      link.server.pair->read(local, at, part_of(whole, at, piece), &tickets[i]);
  }
  tell(bed, link.server, link.client);
  REQUIRE(bed.run_until([&] { return log.size() == count; }));
  CHECK(std::ranges::is_sorted(log));
  CHECK(same_bytes(near.bytes(), patterned(count * piece, writing ? 1 : 2)));
  CHECK(same_bytes(far.bytes(), near.bytes()));
}

TEST_CASE("Reads and Writes run at once, on several connections", "[contract][transfer]") {
  FOR_EACH_FABRIC(fabric);
  const std::size_t size = fabric.on_device || fabric.simulated ? 70'001 : 1'000'001;
  testbed bed(fabric);
  std::deque<raw_connection> links;
  std::vector<std::pair<buffer, buffer>> copies;
  for (std::uint32_t i = 0; i < (fabric.on_device ? 2U : 6U); ++i)
    links.emplace_back(bed);
  std::uint32_t seed = 0;
  for (raw_connection& link : links) {
    const buffer source = filled(bed.client, patterned(size, ++seed));
    const buffer target = bed.client.context.allocate(size);
    const wire::segment from = link.client.expose(source, use::remote_read);
    const wire::segment to = link.client.expose(target, use::remote_write);
    const buffer sink = bed.server.context.allocate(size);
    const buffer data = filled(bed.server, patterned(size, ++seed));
    copies.insert(copies.end(), {{source, sink}, {data, target}});
    link.server.on_arrival = [=, &link] {
      link.server.read(sink, from);
      link.server.write(data, to);
      link.server.send(patterned(8));
    };
    link.client.send(patterned(8));
  }
  for (raw_connection& link : links) {
    await_completions(bed, link.server, 3);
    REQUIRE(bed.run_until([&] { return !link.client.received.empty(); }));
  }
  for (const auto& [original, copy] : copies)
    CHECK(same_bytes(original.bytes(), copy.bytes()));
}

} // namespace
} // namespace rpcrdma::test
