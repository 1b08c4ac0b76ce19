// SPDX-License-Identifier: BSD-3-Clause

// The peer reaches a call's memory only during the call, only those bytes, and only one way.

#include "support/process.hpp"
#include "transport/rig.hpp"

#include <map>

namespace rpcrdma::test {
namespace {

/// A call whose argument and result lie between guard bytes, in one block.
struct exposed_call : scripted_responder {
  static constexpr std::size_t size = 6000;

  explicit exposed_call(const fabric_case& which,
                        std::chrono::nanoseconds timeout = std::chrono::minutes(1))
      : scripted_responder(which, {}, private_words(true)),
        block(bed.client.context.allocate(4 * size)) {
    std::ranges::copy(patterned(block.size()), block.data());
    message call = ours->start_call(echo_program, 1, 1);
    call.append_placeable(block.slice(100, size));
    const buffer sink = block.slice(2 * size, size);
    record = &start(std::move(call), {.results = {&sink, 1}, .timeout = timeout});
    const wire::header header = next_call();
    xid = header.xid;
    argument = (*header.reads.begin()).target;
    result = first_write_segment(header);
  }

  /// Tries an access. True if it broke the connection and moved no byte.
  bool refuses(bool write, const wire::segment& target) {
    const buffer loot = bed.server.context.allocate(target.length);
    std::ranges::fill(loot.bytes(), std::byte{0});
    if (write)
      peer->write(loot, target);
    else
      peer->read(loot, target);
    const bool broke = bed.run_until([&] { return bool(peer->failure); }, std::chrono::seconds(20));
    return broke && same_bytes(block.bytes(), patterned(block.size())) &&
           same_bytes(loot.bytes(), byte_string(loot.size()));
  }

  buffer block;
  call_record* record;
  std::uint32_t xid;
  wire::segment argument;
  wire::segment result;
};

} // namespace

TEST_CASE("a key works during its call", "[fencing]") {
  FOR_EACH_FABRIC(fabric);
  exposed_call rig(fabric);
  rig.place(rig.result, byte_string(10));
  CHECK(same_bytes(rig.fetch(rig.argument), rig.block.slice(100, exposed_call::size).bytes()));
  CHECK(same_bytes(rig.block.slice(2 * exposed_call::size, 10).bytes(), byte_string(10)));
}

TEST_CASE("a key is dead once its call has completed", "[8166-40][fencing]") {
  FOR_EACH_FABRIC(fabric);
  const std::string ending =
      GENERATE("reply", "reply with invalidate", "error", "deadline", "cancellation");
  const bool write = GENERATE(false, true);
  CAPTURE(ending, write);
  // The deadline must not pass before the call has arrived, even on an emulated CPU.
  const std::chrono::milliseconds deadline(fabric.on_device ? 500 : 100);
  exposed_call rig(fabric, ending == "deadline" ? deadline : std::chrono::minutes(1));
  const wire::segment target = write ? rig.result : rig.argument;

  std::size_t keys_at_completion = 0;
  if (rig.bed.network)
    rig.record->then = [&] { keys_at_completion = rig.bed.network->live().open_keys; };
  const bool invalidate =
      ending == "reply with invalidate" && rig.ours->connection().info().remote_invalidation;
  if (ending.starts_with("reply"))
    rig.peer->send(header_words{rig.xid}.with(reply_words(rig.xid)),
                   invalidate ? std::optional(target.handle) : std::nullopt);
  else if (ending == "error")
    rig.peer->send(from_words(err_chunk(rig.xid)));
  else if (ending == "cancellation")
    rig.ours->cancel(rig.last_id);

  rig.wait([&] { return rig.record->done(); });
  const std::map<std::string, errc> expected{{"error", errc::peer_chunk},
                                             {"deadline", errc::timed_out},
                                             {"cancellation", errc::cancelled}};
  CHECK(rig.record->failure == (expected.contains(ending) ? expected.at(ending) : errc{}));
  CHECK(rig.bed.client.context.count("remote_invalidations") == (invalidate ? 1 : 0));
  CHECK(keys_at_completion == 0);
  CHECK(rig.refuses(write, target));
  CHECK(rig.record->completions == 1);
}

TEST_CASE("the keys of a Long Call and of a Reply chunk are dead by then too", "[8166-40]") {
  scripted_responder rig(simulated_fabric(GENERATE(registration::window, registration::region)));
  call_record& record = rig.start(patterned(6000), {.max_reply = 9000});
  const wire::header call = rig.next_call();
  const wire::segment used = rig.place(reply_segment(call), from_words(reply_words(call.xid)));
  rig.settle();
  std::size_t open_keys = rig.bed.network->live().open_keys;
  CHECK(open_keys == call.reads.size() + 1);

  record.then = [&] { open_keys = rig.bed.network->live().open_keys; };
  rig.peer->send(header_words{.xid = call.xid, .proc = 1, .reply = chunk_entry({used})}.with({}));
  rig.wait([&] { return record.done(); });
  CHECK(record.echoed({}));
  CHECK(open_keys == 0);
}

TEST_CASE("a live key is of no use on another connection", "[8166-56]") {
  FOR_EACH_FABRIC(fabric);
  const bool write = GENERATE(false, true);
  CAPTURE(write);
  exposed_call rig(fabric);
  client other(rig.bed.client.engine, rig.bed.client_url(rig.door.port()),
               {.transport = fabric.configure<connection_options>()});
  other.call(other.start_call(echo_program, 1, 1), {});
  rig.accept();
  rig.next_call();
  CHECK(rig.refuses(write, write ? rig.result : rig.argument));
  CHECK_FALSE(rig.record->done());
}

TEST_CASE("a live key reaches no other byte, and works only one way", "[8166-56][fencing]") {
  FOR_EACH_FABRIC(fabric);
  const std::string attempt = GENERATE("before", "after", "direction");
  const bool write = GENERATE(false, true);
  CAPTURE(attempt, write);
  if (attempt != "direction" && !fabric.checks_bounds) {
    skip("the bounds of a key on " + fabric.name + ": the driver does not enforce them");
    return;
  }
  exposed_call rig(fabric);
  wire::segment target = write == (attempt != "direction") ? rig.result : rig.argument;
  if (attempt != "direction")
    target = {target.handle, 1,
              attempt == "before" ? target.offset - 1 : target.offset + target.length};
  CHECK(rig.refuses(write, target));
}

TEST_CASE("a failed invalidation closes the connection before the call completes", "[8166-49]") {
  exposed_call rig(simulated_fabric());
  bool fenced = false;
  rig.record->then = [&] {
    fenced = !rig.ours->connection().is_open() && rig.bed.network->live().open_keys == 0;
  };
  rig.bed.network->inject(sim::fault::failed_invalidation);
  rig.reply_to(rig.xid);
  rig.wait([&] { return rig.record->done(); });
  CHECK(fenced);
  CHECK(rig.record->echoed({}));
}

} // namespace rpcrdma::test
