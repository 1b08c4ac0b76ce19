// SPDX-License-Identifier: BSD-3-Clause

// Clients that stall, or never read, do not starve the others.

#include "fabric/iwarp_bytes.hpp"
#include "sockets/socket.hpp"
#include "transport/rig.hpp"

#include <sys/socket.h>

namespace rpcrdma::test {
namespace {

constexpr std::uint32_t big_transfer = 1U << 20U;
/// A stalled client never looks at what is sent to it, so it needs no real keys.
constexpr wire::segment never_reached{wire::remote_key{1}, big_transfer, 0};

byte_string offering_a_read_chunk(std::uint32_t xid) {
  return header_words{.xid = xid, .reads = read_entry(40, never_reached)}.with(call_words(xid));
}
byte_string asking_for_data(std::uint32_t xid, std::size_t size = big_transfer) {
  return header_words{.xid = xid, .writes = chunk_entry({with_length(never_reached, size)})}.with(
      call_words(xid));
}

/// Fills a Write chunk, as a READ does. Any other call is echoed.
void serve_reads(request call) {
  message answer = echo_of(call);
  if (call.write_chunk_count() != 0) {
    const buffer data = call.reply_buffer(call.write_chunk_room(0));
    std::ranges::fill(data.bytes(), std::byte{1});
    answer.append_placeable(data);
  }
  call.reply(std::move(answer));
}

/// Twelve clients that have asked for twelve times the server's budget, and whose host then stops.
struct stalled_crowd : server_rig {
  stalled_crowd(const fabric_case& which, std::chrono::milliseconds stall_timeout,
                const std::function<byte_string(std::uint32_t)>& make_call)
      : server_rig(which, {.stall_timeout = stall_timeout}, {.memory = 16 * big_transfer}) {
    handler = serve_reads;
    if (bed.network)
      bed.network->attach(bystander.engine);
    // With the pool taken, no transfer starts before the clients have stopped.
    std::vector<buffer> hoard;
    for (raw_peer& each : crowd) {
      start_connect(bed, each, port);
      wait([&] { return each.established; });
    }
    while (!hoard.emplace_back(bed.server.context.try_allocate(big_transfer)).empty()) {
    }
    for (raw_peer& each : crowd) {
      for (std::uint32_t xid = 1; xid <= 16; ++xid)
        each.send(make_call(xid));
      each.send(header_words{77}.with(call_words(77)));
      wait([&] { return !each.received.empty(); });
    }
    if (bed.network)
      bed.network->freeze(bed.client.engine);
    good.emplace(bystander.engine, bed.client_url(port),
                 client_options{.transport = which.configure<connection_options>()});
  }

  /// Runs every engine but the crowd's.
  bool echoes(const byte_string& arguments) {
    call_record& record = records.emplace_back();
    message call = good->start_call(echo_program, 1, 1);
    call.append(arguments);
    good->call(std::move(call), {.max_reply = arguments.size() + 24, .repeatable = true},
               record.handler());
    if (bed.network)
      wait([&] { return record.done(); });
    while (!record.done()) {
      bed.server.engine.run_once(std::chrono::milliseconds(1));
      bystander.engine.poll();
    }
    return record.echoed(arguments);
  }

  std::array<raw_peer, 12> crowd;
  testbed::host bystander{{}, false};
  std::deque<call_record> records;
  std::optional<client> good;
};

} // namespace

TEST_CASE("clients that stall on all of the budget lose it to one that does not", "[limits]") {
  const bool simulated = GENERATE(true, false);
  const bool reads = GENERATE(true, false);
  CAPTURE(simulated, reads);
  const std::chrono::seconds stall_timeout(simulated ? 30 : 5);
  stalled_crowd rig(
      simulated ? simulated_fabric() : fabric_case(), stall_timeout,
      [&](std::uint32_t xid) { return reads ? asking_for_data(xid) : offering_a_read_chunk(xid); });
  const auto start = rig.bed.server.loop().now();
  CHECK(rig.echoes(patterned(100)));
  CHECK(rig.bed.server.context.count("memory_in_use_bytes") >= 8 * big_transfer);
  CHECK((!simulated || rig.bed.server.loop().now() == start));

  CHECK(rig.echoes(patterned(big_transfer)));
  CHECK(rig.closed_by == errc::timed_out);
  CHECK(rig.closed_by.detail().starts_with("the peer has stalled: others have waited"));
  CHECK((!simulated || rig.bed.server.loop().now() - start < std::chrono::seconds(5)));
  CHECK(rig.bed.server.context.count("memory_mapped_bytes") <= 16 * big_transfer);
}

TEST_CASE("a stalled client has the whole time-out while no one waits", "[limits]") {
  scripted_requester rig;
  rig.hold = true;
  rig.peer.send(asking_for_data(1));
  rig.wait([&] { return rig.served == 1; });
  rig.bed.network->freeze(rig.bed.client.engine);
  serve_reads(std::move(rig.held.front()));
  rig.bed.run_for(std::chrono::seconds(30));
  CHECK_FALSE(rig.closed_by);
  rig.bed.run_for(std::chrono::seconds(2));
  CHECK(rig.closed_by == errc::timed_out);
}

TEST_CASE("a Read that lags behind other calls is in no one's way until they wait", "[limits]") {
  constexpr std::chrono::milliseconds stall_timeout(900);
  server_rig rig(fabric_case(), {.stall_timeout = stall_timeout}, {.memory = 16 * big_transfer});
  rig.handler = serve_reads;
  const auto socket = sockets::start_connecting(
      scheme::iwarp, rig.bed.client_url(rig.port).resolve().front(), {}, {});
  const auto send = [&](const byte_string& stream) {
    rig.bed.run_for(std::chrono::milliseconds(5));
    ::send(socket.get(), stream.data(), stream.size(), MSG_NOSIGNAL);
  };
  send(mpa_request("00 01 0000"));
  rig.wait([&] { return rig.accepted.is_open(); });
  send(framed(send_header(1), offering_a_read_chunk(1)));
  std::uint32_t next = 2;
  for (; next < 250; ++next) // Longer than the time-out.
    send(framed(send_header(next), asking_for_data(next, 4)));
  CHECK_FALSE(rig.closed_by);

  std::vector<buffer> hoard;
  while (!hoard.emplace_back(rig.bed.server.context.try_allocate(big_transfer)).empty()) {
  }
  raw_peer other;
  start_connect(rig.bed, other, rig.port);
  rig.wait([&] { return other.established; });
  other.send(asking_for_data(1));
  const auto served_before = rig.served;
  for (; next < 1000 && !rig.closed_by; ++next)
    send(framed(send_header(next), header_words{next}.with(call_words(next))));
  CHECK(rig.closed_by.detail().starts_with("the peer has stalled: others have waited 90 ms"));
  CHECK(rig.served > served_before);
}

} // namespace rpcrdma::test
