// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A connection on a queue pair. It negotiates the inline thresholds, and passes each received
// message to its requester or its responder.

#include "fabric/fabric.hpp"
#include "transport/channel.hpp"
#include "transport/requester.hpp"
#include "transport/responder.hpp"

namespace rpcrdma::detail {

class rdma_channel final : public channel,
                           private fabric::queue_pair_events,
                           private fabric::completion {
public:
  /// One of `connect` and `accept` follows.
  explicit rdma_channel(const channel_setup& setup);

  void connect(fabric::provider& fabric, const endpoint& peer, std::optional<endpoint> source);
  void accept(fabric::connect_request& peer);

  // The engine's thread, while it is open.
  [[nodiscard]] fabric::queue_pair& queues() const noexcept { return *queues_; }
  [[nodiscard]] detail::responder& responder() noexcept { return responder_; }

private:
  std::vector<std::byte> on_prepared() override;
  void on_established(std::span<const std::byte> private_data) override;
  void on_receive(std::span<const std::byte> bytes,
                  std::optional<wire::remote_key> invalidated) override;
  void on_failure(error why) override { fail(why); }
  void on_complete() override { on_disconnected(); } ///< The queue pair has been flushed.

  void start_sending(call_table& calls, sender_rules rules, std::uint32_t credits) override;
  bool disconnect() override { return !queues_ || queues_->disconnect(*this); }
  void fence() override;

  [[nodiscard]] fabric::queue_pair_options queue_options() const;
  [[nodiscard]] bool offers_invalidation() const noexcept;
  [[nodiscard]] bool is_call(const wire::header& header,
                             std::span<const std::byte> payload) const noexcept;
  void start(const endpoint& peer, auto&& open_queues);
  void decode_and_route(std::span<const std::byte> bytes);
  void route(const wire::header& header, std::span<const std::byte> payload);
  void on_bad_header(const wire::header& header, wire::status fault, std::size_t size);
  void on_reply(const wire::header& header, std::span<const std::byte> payload);

  std::unique_ptr<fabric::queue_pair> queues_;
  std::unique_ptr<requester> requester_; ///< A server's is made for its first callback.
  detail::responder responder_;
};

} // namespace rpcrdma::detail
