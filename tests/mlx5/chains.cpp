// SPDX-License-Identifier: BSD-3-Clause

// The entries that libmlx5 writes for each kind of chain. The layouts and numbers are mlx5dv.h's,
// and the keys are those that the mock gave out.

#include "mlx5/bed.hpp"
#include "support/words.hpp"

#include <algorithm>

namespace rpcrdma::test::mlx5 {
namespace {

using opcode_list = std::vector<unsigned>;

/// Too large to go inline with any options, and no multiple of a page.
constexpr std::uint32_t chunk_size = 300'000;

/// Repeats the running case with the default options, the smallest and the largest.
connection_options each_extreme(registration mode) {
  connection_options options;
  const int which = GENERATE(0, 1, 2);
  if (which != 0) {
    options.credits = which == 1 ? 2 : 1024;
    options.inline_size = which == 1 ? 1U << 10U : 256U << 10U;
  }
  options.registration = mode;
  return options;
}

opcode_list opcodes_of(const std::vector<send_entry>& entries) {
  opcode_list opcodes;
  for (const send_entry& each : entries)
    opcodes.push_back(each.opcode());
  return opcodes;
}

std::uint64_t address_of(const buffer& memory) {
  return reinterpret_cast<std::uintptr_t>(memory.data());
}

bool lies_in_region(const bed& both, std::uint32_t key, std::uint64_t start, std::uint64_t length) {
  const auto found = both.system.regions.find(key);
  return found != both.system.regions.end() && found->second.start <= start &&
         start + length <= found->second.start + found->second.length;
}

void check_local_piece(const bed& both, const mlx5_wqe_data_seg& piece, std::uint32_t length) {
  CHECK(be32toh(piece.byte_count) == length);
  CHECK(lies_in_region(both, be32toh(piece.lkey), be64toh(piece.addr), length));
}

/// Returns the key that it names.
std::uint32_t check_transfer(const bed& both, const send_entry& entry, const buffer& remote) {
  const auto target = entry.segment<mlx5_wqe_raddr_seg>();
  CHECK(be64toh(target.raddr) == address_of(remote));
  check_local_piece(both, entry.segment<mlx5_wqe_data_seg>(sizeof target), chunk_size);
  return be32toh(target.rkey);
}

/// Returns the window's new key. The entry has the old one, and the new one's low byte.
std::uint32_t check_bind(const bed& both, const send_entry& entry, const buffer& exposed,
                         unsigned right) {
  const auto control = entry.segment<mlx5_wqe_umr_ctrl_seg>();
  const auto window = entry.segment<mlx5_wqe_mkey_context_seg>(sizeof control);
  const auto piece = entry.segment<mlx5_wqe_umr_klm_seg>(sizeof control + sizeof window);
  CHECK((control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE) != 0);
  CHECK((be64toh(control.mkey_mask) & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN) != 0);
  CHECK(be32toh(window.qpn_mkey) >> 8U == both.client_pair());
  CHECK(window.free == 0);
  CHECK(window.access_flags == right);
  CHECK(be64toh(window.start_addr) == address_of(exposed));
  CHECK(be64toh(window.len) == chunk_size);
  CHECK(be64toh(piece.address) == address_of(exposed));
  CHECK(be32toh(piece.byte_count) == chunk_size);
  REQUIRE(lies_in_region(both, be32toh(piece.mkey), address_of(exposed), chunk_size));
  CHECK((both.system.regions.at(be32toh(piece.mkey)).access & IBV_ACCESS_MW_BIND) != 0);
  const std::uint32_t old_key = be32toh(entry.control().imm);
  const std::uint32_t new_key = (old_key & ~0xffU) | (be32toh(window.qpn_mkey) & 0xffU);
  CHECK(new_key != old_key);
  return new_key;
}

/// Whether an inline Send's transport header has this segment (RFC 8166, section 4.1.3).
bool offers(const send_entry& send, std::uint32_t key, const buffer& memory) {
  const word_string segment{key, chunk_size, static_cast<std::uint32_t>(address_of(memory) >> 32U),
                            static_cast<std::uint32_t>(address_of(memory))};
  const word_string words = to_words(send.message());
  return !std::ranges::search(words, segment).empty();
}

bool is_inline(const send_entry& send) {
  return (be32toh(send.segment<mlx5_wqe_inl_data_seg>().byte_count) & MLX5_INLINE_SEG) != 0;
}

void fetch_into(bed& both, const buffer& result) {
  both.posted.clear();
  REQUIRE(both.call(both.start_call(), {.results = {&result, 1}}).detail() == "");
}

} // namespace

TEST_CASE("a short call is one Send with its bytes inside, and asks for no completion") {
  if (!can_run())
    return;
  bed both(each_extreme(GENERATE(registration::window, registration::region)));
  both.connect();
  const byte_string argument = patterned(40);
  message sent = both.start_call();
  sent.append(argument);
  REQUIRE(!both.call(std::move(sent)));
  REQUIRE(opcodes_of(both.posted) == opcode_list{MLX5_OPCODE_SEND, MLX5_OPCODE_SEND});
  for (const send_entry& each : both.posted) {
    REQUIRE(is_inline(each));
    CHECK(!each.is_signalled());
    CHECK(std::ranges::equal(each.message().last(argument.size()), argument));
  }
}

TEST_CASE("a Send goes inline for as long as its entry fits four blocks") {
  if (!can_run())
    return;
  bed both;
  both.connect();
  // A transport header with no chunks has 28 bytes, and a call's header with no credential 40.
  for (const std::uint32_t size : {220U, 224U, 4096U}) {
    CAPTURE(size);
    message sent = both.start_call();
    sent.append(patterned(size - 28 - 40));
    both.posted.clear();
    REQUIRE(!both.call(std::move(sent)));
    CHECK(both.results == patterned(size - 28 - 40));
    const send_entry& send = both.posted.front();
    CHECK(send.bytes.size() <= 4 * std::size_t{MLX5_SEND_WQE_BB});
    REQUIRE(is_inline(send) == (size == 220));
    if (!is_inline(send))
      check_local_piece(both, send.segment<mlx5_wqe_data_seg>(), size);
  }
}

TEST_CASE("a Write chunk is a bind and a Send, answered by a Write and a Send with Invalidate") {
  if (!can_run())
    return;
  bed both(each_extreme(registration::window));
  both.connect();
  const buffer result = both.owner.allocate(chunk_size);
  fetch_into(both, result);
  REQUIRE(opcodes_of(both.posted) == opcode_list{MLX5_OPCODE_UMR, MLX5_OPCODE_SEND,
                                                 MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_SEND_INVAL});
  const std::uint32_t key =
      check_bind(both, both.posted[0], result, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE);
  // Without the fence the peer could learn the key before the bind has taken effect.
  CHECK((both.posted[1].control().fm_ce_se & MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE) != 0);
  CHECK(offers(both.posted[1], key, result));
  CHECK(check_transfer(both, both.posted[2], result) == key);
  CHECK(be32toh(both.posted[3].control().imm) == key);
  CHECK(both.posted[3].is_signalled());
}

TEST_CASE("a Read chunk is a bind and a Send, answered by a Read") {
  if (!can_run())
    return;
  bed both(each_extreme(registration::window));
  both.connect();
  const buffer argument = both.owner.allocate(chunk_size);
  message sent = both.start_call(bed::procedure::ignore);
  sent.append_placeable(argument);
  both.hold(std::move(sent));
  REQUIRE(opcodes_of(both.posted) ==
          opcode_list{MLX5_OPCODE_UMR, MLX5_OPCODE_SEND, MLX5_OPCODE_RDMA_READ});
  const std::uint32_t key =
      check_bind(both, both.posted[0], argument, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ);
  CHECK(offers(both.posted[1], key, argument));
  CHECK(check_transfer(both, both.posted[2], argument) == key);
  CHECK(both.posted[2].is_signalled());
}

TEST_CASE("LOCAL_INV frees the key that was bound, and the next bind starts from that key") {
  if (!can_run())
    return;
  connection_options options = each_extreme(registration::window);
  options.remote_invalidation = false;
  bed both(options);
  both.connect();
  const buffer result = both.owner.allocate(chunk_size);
  fetch_into(both, result);
  const auto entries = both.posted_by(both.client_pair());
  REQUIRE(opcodes_of(entries) == opcode_list{MLX5_OPCODE_UMR, MLX5_OPCODE_SEND, MLX5_OPCODE_UMR});
  const std::uint32_t key =
      check_bind(both, entries[0], result, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE);
  const auto control = entries[2].segment<mlx5_wqe_umr_ctrl_seg>();
  CHECK(be32toh(entries[2].control().imm) == key);
  CHECK((control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN) != 0);
  CHECK((be64toh(control.mkey_mask) & MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE) != 0);
  CHECK(entries[2].segment<mlx5_wqe_mkey_context_seg>(sizeof control).free ==
        MLX5_WQE_MKEY_CONTEXT_FREE);
  CHECK(entries[2].is_signalled());

  fetch_into(both, result);
  CHECK(be32toh(both.posted.front().control().imm) == key);
}

TEST_CASE("in region mode a chunk takes no bind, and its region covers just the chunk") {
  if (!can_run())
    return;
  bed both(each_extreme(registration::region));
  both.connect();
  const buffer result = both.owner.allocate(chunk_size);
  both.hold(both.start_call(bed::procedure::ignore), {.results = {&result, 1}});
  const auto during_call = both.system.regions;
  request asked = std::move(both.ignored.front());
  message answered = asked.start_reply();
  answered.append_placeable(asked.reply_buffer(chunk_size));
  asked.reply(std::move(answered));
  REQUIRE(both.run_until([&] { return both.held_outcome.has_value(); }));
  CHECK(both.held_outcome->detail() == "");

  REQUIRE(opcodes_of(both.posted) ==
          opcode_list{MLX5_OPCODE_SEND, MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_SEND});
  const std::uint32_t key = check_transfer(both, both.posted[1], result);
  CHECK(offers(both.posted[0], key, result));
  CHECK(during_call.at(key).start == address_of(result));
  CHECK(during_call.at(key).length == chunk_size);
  CHECK((during_call.at(key).access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) ==
        IBV_ACCESS_REMOTE_WRITE);
  CHECK(!both.system.regions.contains(key));
}

TEST_CASE("a silent peer is probed with a signalled Write that names no memory") {
  if (!can_run())
    return;
  bed both({.peer_timeout = std::chrono::seconds(1)});
  both.connect();
  REQUIRE(both.run_until([&] { return !both.posted_by(both.server_pair()).empty(); }));
  const send_entry probe = both.posted_by(both.server_pair()).front();
  CHECK(probe.opcode() == MLX5_OPCODE_RDMA_WRITE);
  CHECK(probe.is_signalled());
  // It must have no data segment, since the card takes a length of 0 in one for 2 GiB.
  CHECK(probe.bytes.size() == sizeof(mlx5_wqe_ctrl_seg) + sizeof(mlx5_wqe_raddr_seg));
  both.settle();
  CHECK(both.server_loss.detail() == "");

  both.system.queue_pairs.at(both.server_pair()).peer = 0;
  REQUIRE(both.run_until([&] { return static_cast<bool>(both.server_loss); }));
  CHECK(both.server_loss == errc::connection_lost);
}

TEST_CASE("1024 chunked calls at once go round the queues without overflowing them") {
  if (!can_run())
    return;
  bed both({.credits = 1024,
            .registration = registration::window,
            .remote_invalidation = GENERATE(true, false)});
  both.connect();
  both.adapter.record = nullptr;
  constexpr std::size_t calls = 1024;
  constexpr std::size_t size = 8192;
  const buffer argument = both.owner.allocate(size);
  std::ranges::copy(patterned(size), argument.data());
  std::vector<buffer> sinks(calls);
  std::size_t ended = 0;
  std::size_t intact = 0;
  for (buffer& sink : sinks) {
    sink = both.owner.allocate(size);
    message sent = both.start_call();
    sent.append_placeable(argument);
    both.requester->call(
        std::move(sent), {.results = {&sink, 1}}, [&](const error& failure, const reply&) {
          ++ended;
          intact += !failure && std::memcmp(sink.data(), argument.data(), size) == 0 ? 1 : 0;
        });
  }
  REQUIRE(both.run_until([&] { return ended == calls; }));
  CHECK(intact == calls);
}

} // namespace rpcrdma::test::mlx5
