// SPDX-License-Identifier: BSD-3-Clause

// What libmlx5 makes of our queues and regions, and what it asks the kernel to pin for them.

#include "mlx5/bed.hpp"

#include "fabric/rc/queue_memory.hpp"
#include "fabric/verbs/cm_link.hpp"

#include <deque>

namespace rpcrdma::test::mlx5 {
namespace {

namespace rc = fabric::rc;

/// A link that has found its device, with no driver above it.
class bare_link final : private rc::link_events {
public:
  explicit bare_link(bed& both)
      : link_(detail::access::loop(both.driver), both.requester->connection().info().peer, {}) {
    link_.start(*this);
    REQUIRE(both.run_until([&] { return routed_; }));
    adapter_ = link_.open_adapter();
    domain_ = adapter_->allocate_domain();
    completions_ = adapter_->create_completion_queue(detail::access::loop(both.driver), 1);
  }
  bare_link(const bare_link&) = delete;
  bare_link& operator=(const bare_link&) = delete;
  ~bare_link() {
    link_.destroy_queue_pair();
    adapter_->free_domain(*domain_);
  }

  rc::queue_shape create_queue_pair(rc::queue_shape shape) {
    REQUIRE(link_.create_queue_pair(*domain_, *completions_, shape) == 0);
    return shape;
  }

private:
  void on_routed() override { routed_ = true; }
  void on_connected(std::span<const std::byte>) override {}
  void on_broken(error) override {}
  void on_device_event(ibv_event_type) override {}

  fabric::verbs::cm_link link_;
  bool routed_ = false;
  std::unique_ptr<rc::adapter> adapter_;
  ibv_pd* domain_ = nullptr;
  std::unique_ptr<rc::completion_source> completions_;
};

bool relaxes_order(const kernel::region& registered) {
  return (registered.access & IBV_ACCESS_RELAXED_ORDERING) != 0;
}

} // namespace

TEST_CASE("libmlx5 takes our queues, and has the kernel pin what the budget counts") {
  if (!can_run())
    return;
  connection_options options;
  options.credits = GENERATE(2U, connection_options().credits, 1024U);
  options.inline_size = GENERATE(1U << 10U, connection_options().inline_size, 256U << 10U);
  options.registration = GENERATE(registration::window, registration::region);
  CAPTURE(options.credits, options.inline_size, to_string(options.registration));
  bed both(options);
  both.connect();
  const connection made = both.requester->connection();
  CHECK(made.credits() == options.credits);
  CHECK(made.info().send_threshold == options.inline_size);
  CHECK(made.info().registration == options.registration);
  CHECK(both.budgeted_bytes() == both.system.pinned_bytes());
  CHECK(both.system.doorbell_pages() == 1);

  both.echo_by_chunks(options.max_payload);
  CHECK(both.budgeted_bytes() == both.system.pinned_bytes());
}

// As a tight budget runs out, the library asks for shorter queues.
TEST_CASE("with many connections the budget leaves out only a doorbell page for every 64 queues") {
  if (!can_run())
    return;
  const bool is_tight = GENERATE(false, true);
  CAPTURE(is_tight);
  bed both({.inline_size = 1024}, {.memory = is_tight ? 2048 * detail::page_size : ample_budget});
  both.connect();
  std::deque<client> others;
  const auto have_shrunk = [&pairs = both.system.queue_pairs] {
    return pairs.rbegin()->second.buffer.size() < pairs.begin()->second.buffer.size() / 2;
  };
  while (others.size() < 40 && !have_shrunk()) {
    others.emplace_back(both.driver, both.responder->address(),
                        client_options{.transport = {.inline_size = 1024}});
    REQUIRE(both.run_until([&] { return others.back().connection().is_open(); }));
    CHECK(both.budgeted_bytes() == both.system.pinned_bytes());
  }
  CHECK(both.system.completion_queues.size() > 1);
  CHECK(have_shrunk() == is_tight);
  // Each queue's doorbell record has a cache line to itself.
  const std::size_t queues = both.system.queue_pairs.size() + both.system.completion_queues.size();
  CHECK(both.system.doorbell_pages() * detail::page_size == detail::whole_pages(queues * 64));
}

TEST_CASE("what libmlx5 grants a queue pair is read back, and its size is predicted") {
  if (!can_run())
    return;
  bed both;
  both.connect();
  for (const rc::queue_shape asked :
       {rc::queue_shape{128, 70, 220}, {128, 1030, 0}, {100, 8, 96}, {8, 1, 32}}) {
    CAPTURE(asked.sends, asked.receives, asked.inline_size);
    bare_link link(both);
    const rc::queue_shape granted = link.create_queue_pair(asked);
    const kernel::queue_pair& made = both.system.queue_pairs.rbegin()->second;
    CHECK(detail::whole_pages(made.buffer.size()) == rc::queue_pair_bytes(asked));
    CHECK(granted.receives == made.receive_bytes / sizeof(mlx5_wqe_data_seg));
    // libmlx5 leaves room in every entry for a bind's segments, whose list of pieces fills a block,
    // and gives the rest of the entry's last block to inline data.
    const std::size_t entry = sizeof(mlx5_wqe_ctrl_seg) + sizeof(mlx5_wqe_umr_ctrl_seg) +
                              sizeof(mlx5_wqe_mkey_context_seg) + MLX5_SEND_WQE_BB +
                              sizeof(mlx5_wqe_inl_data_seg) + granted.inline_size;
    CHECK(granted.inline_size > asked.inline_size);
    CHECK(entry % MLX5_SEND_WQE_BB == 0);
    CHECK(granted.sends == (made.buffer.size() - made.receive_bytes) / entry);
  }
}

TEST_CASE("only the payload regions that stay registered ask for relaxed ordering") {
  if (!can_run())
    return;
  bed both({.registration = GENERATE(registration::window, registration::region)});
  both.connect();
  const auto control = both.system.regions;
  REQUIRE(!control.empty());
  for (const auto& [key, each] : control)
    CHECK(!relaxes_order(each));

  const buffer argument = both.owner.allocate(65536);
  const buffer result = both.owner.allocate(65536);
  message sent = both.start_call(bed::procedure::ignore);
  sent.append_placeable(argument);
  both.hold(std::move(sent), {.results = {&result, 1}});
  // The client has registered its two buffers, and the server at least the sink of its Read.
  CHECK(both.system.regions.size() >= control.size() + 3);
  for (const auto& [key, each] : both.system.regions) {
    const bool is_for_one_call =
        (each.access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) != 0;
    CHECK(relaxes_order(each) == (!control.contains(key) && !is_for_one_call));
  }
}

} // namespace rpcrdma::test::mlx5
