// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection: what a `connection` handle points at.
//
// This is what an `rdma_channel` and a `tcp::channel` have in common: the calls that were received,
// the callbacks, and the way a connection ends. Whatever the cause, that is the same:
//
//  1. `fail` notes the cause. From now on nothing is sent or received.
//  2. At the end of the engine's pass it is disconnected. The engine goes on serving other
//     connections while a device flushes the queue pair.
//  3. `finish` has the queue pair or the socket destroyed, which ends all access to the calls'
//     memory. Only then are the calls settled and the owner told.
//
// The channel keeps itself alive until then. After that it has no tie to its engine, and any thread
// may drop the last reference.

#include "transport/call_table.hpp"
#include "transport/request_table.hpp"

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
  /// The queue pair or the socket has been destroyed. Also for a channel that never came up.
  virtual void on_closed(channel& closed) = 0;

protected:
  ~channel_owner() = default;
};

struct channel_setup {
  event_loop& loop;
  std::shared_ptr<channel_owner> owner;
  const connection_options& options;
  std::chrono::milliseconds stall_timeout;
  /// A client's calls, which outlive its `on_closed`. Null on a server.
  call_table* calls = nullptr;
  sender_rules rules{};
};

class channel : public std::enable_shared_from_this<channel>, private shutdown_hook {
public:
  channel(const channel&) = delete;
  channel& operator=(const channel&) = delete;

  /// Starts closing. Only the first cause counts.
  void fail(const error& cause);
  /// The same for a destructor, which cannot wait for a later pass: the engine's next run of its
  /// tasks finishes the job.
  void close_now(const error& cause);

  // Any thread.
  [[nodiscard]] bool is_open() const noexcept { return open_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_client() const noexcept { return client_calls_ != nullptr; }
  [[nodiscard]] const connection_info& info() const noexcept { return info_; }
  [[nodiscard]] const connection_options& options() const noexcept { return options_; }
  [[nodiscard]] std::uint32_t credits() const noexcept { return credits_.load(); }
  [[nodiscard]] const std::shared_ptr<detail::mailbox>& mailbox() const noexcept {
    return mailbox_;
  }
  [[nodiscard]] memory& pool() const noexcept { return *pool_; }
  [[nodiscard]] rpcrdma::connection handle();
  void close();
  /// Page-aligned memory that nothing has been reserved for, or an empty buffer. It never waits.
  [[nodiscard]] virtual buffer unreserved_memory(std::size_t size) const {
    return pool_->allocate(size);
  }

  // The engine's thread, while it is open.
  [[nodiscard]] event_loop& loop() const noexcept { return *loop_; }
  [[nodiscard]] request_table& requests() noexcept { return requests_; }
  /// A server's callbacks. Null on a client's channel, or once it is closing.
  [[nodiscard]] call_table* callbacks();
  [[nodiscard]] bool was_established() const noexcept { return established_; }
  /// Whether the peer has sent a call, and whether it has answered one of ours.
  [[nodiscard]] bool was_called() const noexcept { return called_; }
  [[nodiscard]] bool was_answered() const noexcept { return answered_; }
  void note_call() noexcept { called_ = true; }
  void note_answer() noexcept { answered_ = true; }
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

protected:
  explicit channel(const channel_setup& setup);
  ~channel() = default;

  /// From here on the connection ends by `fail`, and has `connect_timeout` to come up.
  void begin(const endpoint& peer);
  /// It is up, with room for this many of the client's calls.
  void establish(connection_info settled, std::uint32_t credits);
  /// Has `disconnect` followed by the rest of the closing.
  void on_disconnected() noexcept { closing_.schedule(); }

  /// Starts sending a client's calls, or a server's callbacks, at most `credits` at a time.
  virtual void start_sending(call_table& calls, sender_rules rules, std::uint32_t credits) = 0;
  /// True if `fence` will not have to wait now. Otherwise `on_disconnected` follows.
  [[nodiscard]] virtual bool disconnect() { return true; }
  /// Destroys the queue pair or the socket, and then gives both tables their calls back.
  virtual void fence() = 0;

private:
  struct callback_table {
    callback_table(event_loop& loop, connection_options from)
        : options(std::move(from)), calls(loop, options, 0) {
      options.binding.reset(); // Nothing in a callback is placed.
    }
    connection_options options;
    call_table calls;
  };

  void on_engine_shutdown() override;
  void continue_closing();
  void finish();

  event_loop* loop_;
  std::shared_ptr<detail::mailbox> mailbox_;
  std::shared_ptr<memory> pool_;
  std::shared_ptr<channel_owner> owner_;
  std::shared_ptr<channel> self_;
  connection_options options_;
  connection_info info_;
  std::atomic<bool> open_{false};
  std::atomic<std::uint32_t> credits_{0};
  bool established_ = false;
  bool called_ = false;
  bool answered_ = false;
  bool disconnected_ = false;
  bool closes_now_ = false;
  unsigned logged_faults_ = 0;
  error cause_;

  call_table* client_calls_;
  sender_rules client_rules_;
  std::unique_ptr<callback_table> callbacks_;
  request_table requests_;
  timer handshake_timer_;
  task closing_;
};

} // namespace rpcrdma::detail
