// SPDX-License-Identifier: BSD-3-Clause
#include "contract.hpp"

namespace rpcrdma::test {
namespace {

/// The client's memory, of which the middle is exposed, and the server's attempts on it.
class exposure {
public:
  static constexpr std::size_t margin = 100;
  static constexpr std::size_t size = 1000;

  exposure(testbed& bed, raw_connection& link, fabric::use purpose)
      : bed_(&bed), memory_(filled(bed.client, patterned(size + 2 * margin, 1))),
        segment(offer(bed, link, memory_.slice(margin, size), purpose)) {}

  /// A Write of what the memory holds already, or a Read.
  void check_allowed(raw_connection& link, fabric::use access) const {
    if (access == fabric::use::remote_write)
      link.server.write(filled(bed_->server, memory_.bytes().subspan(margin, size)), segment);
    else
      link.server.read(bed_->server.context.allocate(size), segment);
    await_completions(*bed_, link.server, link.server.completions + 1);
    tell(*bed_, link.server, link.client);
  }

  /// The access breaks the connection, and moves no byte in either direction.
  void check_refused(raw_connection& link, fabric::use access, wire::segment attempt) const {
    const byte_string own = patterned(attempt.length, 2);
    const buffer local = filled(bed_->server, own);
    if (access == fabric::use::remote_write)
      link.server.write(local, attempt);
    else
      link.server.read(local, attempt);
    await_failure(*bed_, link.server);
    INFO(link.server.failure.detail());
    // An adapter's refusal can lose the race with the disconnect that follows it.
    if (link.client.pair && bed_->network)
      CHECK_FALSE(bed_->network->refusals().empty());
    else if (link.client.pair && !bed_->fabric.on_device)
      CHECK(link.server.failure.code() == errc::access_violation);
    link.server.pair.reset();
    if (link.client.pair)
      await_failure(*bed_, link.client);
    CHECK(same_bytes(memory_.bytes(), patterned(memory_.size(), 1)));
    CHECK(same_bytes(local.bytes(), own));
  }

private:
  testbed* bed_;
  buffer memory_;

public:
  wire::segment segment;
};

#define FOR_EACH_DIRECTION(variable)                                                               \
  const auto variable = GENERATE(fabric::use::remote_read, fabric::use::remote_write);             \
  INFO(((variable) == fabric::use::remote_read ? "Read" : "Write"))

void revoke_and_wait(testbed& bed, raw_peer& owner, wire::remote_key key, std::size_t sends) {
  await_completions(bed, owner, sends);
  owner.revoke(key);
  await_completions(bed, owner, sends + 1);
}

TEST_CASE("a key is dead once it is revoked", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  FOR_EACH_DIRECTION(access);
  testbed bed(fabric);
  raw_connection link(bed);
  const exposure memory(bed, link, access);
  memory.check_allowed(link, access);
  revoke_and_wait(bed, link.client, memory.segment.handle, 1);

  const bool windows = link.client.pair->properties().registration == registration::window;
  CHECK(bed.client.context.count("windows_bound") == (windows ? 1 : 0));
  CHECK(bed.client.context.count("local_invalidations") == (windows ? 1 : 0));
  CHECK(bed.client.context.count("regions_exposed") == (windows ? 0 : 1));
  CHECK(bed.client.context.count("remote_invalidations") == 0);
  memory.check_refused(link, access, memory.segment);
}

TEST_CASE("a key is dead once the peer has invalidated it", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  FOR_EACH_DIRECTION(access);
  const bool revoked_too = GENERATE(false, true);
  testbed bed(fabric);
  raw_connection link(bed);
  if (!link.client.pair->properties().can_take_invalidate)
    return;
  REQUIRE(link.server.pair->properties().can_send_invalidate);
  const exposure memory(bed, link, access);
  INFO("This Send is short enough to go inline, which siw refuses for a Send with Invalidate.");
  tell(bed, link.server, link.client, memory.segment.handle);
  REQUIRE((link.client.received.back().invalidated == memory.segment.handle));
  if (revoked_too)
    revoke_and_wait(bed, link.client, memory.segment.handle, 1);

  CHECK(bed.client.context.count("remote_invalidations") == 1);
  CHECK(bed.client.context.count("local_invalidations") == 0);
  memory.check_refused(link, access, memory.segment);
}

TEST_CASE("a key is dead once its queue pair is destroyed", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  FOR_EACH_DIRECTION(access);
  testbed bed(fabric);
  raw_connection link(bed);
  raw_connection other(bed);
  tell(bed, other.client, other.server);
  const exposure memory(bed, link, access);
  link.client.pair.reset();
  memory.check_refused(link, access, memory.segment);
  memory.check_refused(other, access, memory.segment);
}

TEST_CASE("a key is no use on another connection", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  FOR_EACH_DIRECTION(access);
  testbed bed(fabric);
  raw_connection link(bed);
  raw_connection other(bed);
  const exposure memory(bed, link, access);
  const exposure other_memory(bed, other, access);
  memory.check_refused(other, access, memory.segment);
  memory.check_allowed(link, access);
}

TEST_CASE("a key works in one direction only", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  FOR_EACH_DIRECTION(access);
  testbed bed(fabric);
  raw_connection link(bed);
  const exposure memory(bed, link,
                        access == fabric::use::remote_read ? fabric::use::remote_write
                                                           : fabric::use::remote_read);
  memory.check_refused(link, access, memory.segment);
}

TEST_CASE("a byte outside a key's range is refused", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  if (!fabric.checks_bounds)
    return;
  FOR_EACH_DIRECTION(access);
  using range = std::pair<std::size_t, std::size_t>;
  const auto [offset, length] =
      GENERATE(range(SIZE_MAX, 1), range(exposure::size, 1), range(0, exposure::size + 1));
  testbed bed(fabric);
  raw_connection link(bed);
  const exposure memory(bed, link, access);
  memory.check_refused(link, access, part_of(memory.segment, offset, length));
}

TEST_CASE("a stale key does not reach memory that is exposed later", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  constexpr auto access = fabric::use::remote_write;
  testbed bed(fabric);
  raw_connection link(bed);
  const exposure earlier(bed, link, access);
  revoke_and_wait(bed, link.client, earlier.segment.handle, 1);
  const exposure later(bed, link, access);
  if (later.segment.handle == earlier.segment.handle) {
    // mlx5 and hns give a new region the key of the last. It opens only the new region's bytes.
    REQUIRE((fabric.on_device || fabric.device.reuses_keys));
    REQUIRE((link.client.pair->properties().registration == registration::region));
    earlier.check_refused(link, access, earlier.segment);
    return;
  }
  wire::segment attempt = later.segment;
  attempt.handle = earlier.segment.handle;
  later.check_refused(link, access, attempt);
}

TEST_CASE("keys can be made and ended for as long as a connection lasts", "[contract]") {
  FOR_EACH_FABRIC(fabric);
  testbed bed(fabric);
  raw_connection link(bed);
  const bool remotely = link.client.pair->properties().can_take_invalidate;
  const buffer target = bed.client.context.allocate(4);
  const buffer source = bed.server.context.allocate(4);
  const fabric::pin& local = link.server.pin(source, fabric::use::local);
  // The part of a window's key that changes has 8 bits.
  for (std::uint32_t round = 1; round <= (remotely ? 270U : 20U); ++round) {
    const wire::segment exposed = offer(bed, link, target, fabric::use::remote_write);
    wire::store32(source.data(), round);
    link.server.pair->write(local, 0, exposed, nullptr);
    tell(bed, link.server, link.client,
         remotely && round % 2 == 0 ? std::optional(exposed.handle) : std::nullopt);
    REQUIRE(wire::load32(target.data()) == round);
    revoke_and_wait(bed, link.client, exposed.handle, 2 * round - 1);
  }
}

TEST_CASE("destroying a queue pair fences a transfer that is under way", "[contract][protection]") {
  FOR_EACH_FABRIC(fabric);
  FOR_EACH_DIRECTION(access);
  const std::size_t size = fabric.on_device ? 1U << 20U : 4U << 20U;
  const bool writing = access == fabric::use::remote_write;
  testbed bed(fabric);
  raw_connection link(bed);
  const byte_string blank(size);
  const byte_string data(size, std::byte{1});
  const buffer far = filled(bed.client, writing ? blank : data);
  const buffer near = filled(bed.server, writing ? data : blank);
  const wire::segment exposed = offer(bed, link, far, access);
  if (writing)
    link.server.write(near, exposed);
  else
    link.server.read(near, exposed);

  const buffer& target = writing ? far : near;
  REQUIRE(bed.run_until([&] { return target.bytes().front() != std::byte{0}; }));
  (writing ? link.client : link.server).pair.reset();
  std::ranges::copy(blank, target.data());
  await_failure(bed, writing ? link.server : link.client);
  CHECK(same_bytes(target.bytes(), blank));
}

} // namespace
} // namespace rpcrdma::test
