// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection: what a `connection` handle points at.
//
// A channel negotiates the inline thresholds, and passes each received message to its requester or
// its responder. Whatever the cause, it ends in one way:
//
//  1. `fail` notes the cause. From now on nothing is sent or received.
//  2. At the end of the engine's pass the queue pair is disconnected. The engine goes on serving
//     other connections while the device flushes it.
//  3. `finish` destroys the queue pair, which kills every key. Only then are the calls settled and
//     the owner told.
//
// The channel keeps itself alive until then. After that it has no tie to its engine, and any thread
// may drop the last reference.

#include "fabric/fabric.hpp"
#include "transport/requester.hpp"
#include "transport/responder.hpp"

#include <rpcrdma/request.hpp>

#include <atomic>
#include <memory>
#include <mutex>

namespace rpcrdma::detail {

/// A client or a server. Its calls run on the channel's engine.
class channel_owner {
public:
  virtual void on_established(channel& opened) = 0;
  virtual void on_request(request call) = 0;
  /// The queue pair has been destroyed. Also for a channel that never came up.
  virtual void on_closed(channel& closed) = 0;

protected:
  ~channel_owner() = default;
};

class channel final : public std::enable_shared_from_this<channel>,
                      private fabric::queue_pair_events,
                      private fabric::completion,
                      private shutdown_hook {
public:
  enum class role : std::uint8_t { client, server };

  channel(event_loop& loop, std::shared_ptr<channel_owner> owner, connection_options options,
          role side, std::chrono::milliseconds stall_timeout);

  /// Once it is up, the connection sends the client's `calls`, which outlive its `on_closed`.
  void connect(fabric::provider& fabric, const endpoint& peer, std::optional<endpoint> source,
               call_table& calls, requester_rules rules);
  void accept(fabric::connect_request& peer);
  /// Starts closing. Only the first cause counts.
  void fail(const error& cause);
  /// The same for a destructor, which cannot wait for a later pass: the engine's next run of its
  /// tasks finishes the job.
  void close_now(const error& cause);

  // Any thread.
  [[nodiscard]] bool is_open() const noexcept { return open_.load(std::memory_order_acquire); }
  [[nodiscard]] const connection_info& info() const noexcept { return info_; }
  [[nodiscard]] const connection_options& options() const noexcept { return options_; }
  [[nodiscard]] std::uint32_t credits() const noexcept { return credits_.load(); }
  [[nodiscard]] const std::shared_ptr<detail::mailbox>& mailbox() const noexcept {
    return mailbox_;
  }
  [[nodiscard]] memory& pool() const noexcept { return *pool_; }
  [[nodiscard]] rpcrdma::connection handle();
  void close();

  // The engine's thread, while it is open.
  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }
  [[nodiscard]] fabric::queue_pair& queues() const noexcept { return *queues_; }
  [[nodiscard]] detail::responder& responder() noexcept { return responder_; }
  [[nodiscard]] request_table& requests() noexcept { return responder_.requests(); }
  /// A server's callbacks. Null on a client's channel, or once it is closing.
  [[nodiscard]] call_table* callbacks();
  [[nodiscard]] bool has_heard_from_peer() const noexcept { return heard_from_peer_; }
  [[nodiscard]] bool was_established() const noexcept { return established_; }
  [[nodiscard]] bool was_answered() const noexcept {
    return requester_ && requester_->has_been_answered();
  }
  [[nodiscard]] const error& cause() const noexcept { return cause_; }

  void hand_over(request call);
  void publish_credits(std::uint32_t granted) noexcept {
    credits_.store(granted, std::memory_order_relaxed);
  }
  /// Drops a received message in silence, as RFC 8166 wants, but counts and logs that.
  void ignore(std::uint32_t xid, std::string_view why);
  /// Logs a peer's mistake: the first few, so that it cannot fill the log.
  void log_peer_fault(std::string_view what, std::uint32_t xid, std::string_view why);

  std::mutex user_data_mutex;
  std::shared_ptr<void> user_data;

private:
  struct callback_table {
    callback_table(event_loop& loop, connection_options from)
        : options(std::move(from)), calls(loop, options, 0) {
      options.binding.reset(); // Nothing in a callback is placed.
    }
    connection_options options;
    call_table calls;
  };

  std::vector<std::byte> on_prepared() override;
  void on_established(std::span<const std::byte> private_data) override;
  void on_receive(std::span<const std::byte> bytes,
                  std::optional<wire::remote_key> invalidated) override;
  void on_failure(error cause) override;
  void on_complete() override { closing_.schedule(); } ///< The queue pair has been flushed.
  void on_engine_shutdown() override;

  [[nodiscard]] bool is_client() const noexcept { return role_ == role::client; }
  [[nodiscard]] fabric::queue_pair_options queue_options() const;
  [[nodiscard]] bool offers_invalidation() const noexcept;
  [[nodiscard]] bool is_call(const wire::header& header,
                             std::span<const std::byte> payload) const noexcept;
  void start(const endpoint& peer, auto&& open_queues);
  void decode_and_route(std::span<const std::byte> bytes);
  void route(const wire::header& header, std::span<const std::byte> payload);
  void on_bad_header(const wire::header& header, wire::status fault, std::size_t size);
  void on_reply(const wire::header& header, std::span<const std::byte> payload);
  void continue_closing();
  void finish();

  event_loop* loop_;
  std::shared_ptr<detail::mailbox> mailbox_;
  std::shared_ptr<memory> pool_;
  std::shared_ptr<channel_owner> owner_;
  std::shared_ptr<channel> self_;
  connection_options options_;
  role role_;

  std::unique_ptr<fabric::queue_pair> queues_;
  connection_info info_;
  std::atomic<bool> open_{false};
  std::atomic<std::uint32_t> credits_{0};
  bool established_ = false;
  bool heard_from_peer_ = false;
  bool disconnected_ = false;
  bool closes_now_ = false;
  unsigned logged_faults_ = 0;
  error cause_;

  call_table* client_calls_ = nullptr;
  requester_rules client_rules_;
  std::unique_ptr<callback_table> callbacks_;
  std::unique_ptr<requester> requester_; ///< A server's is made for its first callback.
  detail::responder responder_;
  timer handshake_timer_;
  task closing_;
};

} // namespace rpcrdma::detail
