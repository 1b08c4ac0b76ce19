// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "gateway/sockets.hpp"
#include "posix/tcp_silence.hpp"
#include "wire/record_marking.hpp"

#include <rpcrdma/message.hpp>

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rpcrdma::gateway {

/// RPC messages on a TCP connection, read into and written from their owner's memory.
class record_stream : public std::enable_shared_from_this<record_stream> {
public:
  /// So much is read before it is known where it belongs, and is then copied: enough for a batch of
  /// small records, and little of a large one.
  static constexpr std::size_t read_ahead = 1024;

  /// It is not called after `close` or `on_stream_closed`.
  class owner {
  public:
    /// Returns memory for the record. What does not fit is passed over. With no answer the stream
    /// stops reading, and asks again at `resume`.
    virtual std::optional<std::span<std::byte>> on_head(const wire::record_head& head) = 0;
    virtual void on_record(std::size_t size) = 0;
    /// A message has been written, and its memory is free.
    virtual void on_sent(std::size_t tag) = 0;
    /// The fault is empty if the peer hung up between records.
    virtual void on_stream_closed(const std::string& fault) = 0;

  protected:
    ~owner() = default;
  };

  record_stream(asio::io_context& io, owner& user, std::size_t max_record);

  /// Takes a connected socket, and writes `preamble` before any record. With `patience`, a peer
  /// that stops for so long in the middle of a record, in either direction, is disconnected.
  void open(tcp::socket socket, std::vector<std::byte> preamble,
            std::optional<std::chrono::milliseconds> patience, posix::silence_limit silence);
  void resume();
  /// Queues a record, even before `open`.
  void send(message record, std::size_t tag);
  [[nodiscard]] std::size_t backlog() const noexcept { return queue_.size(); }

  /// Delivers no more records, sees the queue out, and then closes.
  void finish();
  void close();

private:
  enum class state { unopened, open, finishing, lingering, closed };
  struct outgoing {
    wire::record_mark mark;
    message record;
    std::size_t tag;
  };

  void parse();
  void read();
  void write();
  void gather();
  void on_written(std::size_t count);
  void watch();
  void check_progress();
  bool has_fallen_silent();
  void on_socket_error(const socket_error& failure);
  void end(const std::string& fault);

  owner& owner_;
  tcp::socket socket_;
  state state_ = state::unopened;

  std::size_t max_record_;
  wire::record_parser parser_;
  std::array<std::byte, read_ahead> ahead_{};
  std::span<const std::byte> unparsed_;
  bool paused_ = false;

  std::vector<std::byte> preamble_;
  std::deque<outgoing> queue_;
  std::vector<asio::const_buffer> gathered_;
  std::size_t written_ = 0; ///< Of the preamble and the queue.
  bool writing_ = false;

  asio::steady_timer watchdog_;
  std::optional<std::chrono::milliseconds> patience_;
  std::chrono::milliseconds period_{1000};
  std::chrono::milliseconds read_idle_{0};
  std::chrono::milliseconds write_idle_{0};
  posix::silence_limit silence_{std::chrono::milliseconds::max()};
  std::chrono::milliseconds until_silence_check_{0};
};

} // namespace rpcrdma::gateway
