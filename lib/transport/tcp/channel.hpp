// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A connection on a TCP socket: ONC RPC with record marking (RFC 5531, section 11). It moves the
// bytes, and passes each record to its requester or its responder.
//
// Bytes arrive in a staging area that all of an engine's sockets share. A *small* record, which is
// one of at most `inline_size` bytes, is copied out of it. Of any other, the channel learns the
// head first, asks where the record belongs, and reads the rest straight to there.
//
// TCP has no credits. So when the responder cannot take the next call, the channel stops reading,
// and TCP's window holds the peer back.

#include "posix/tcp_silence.hpp"
#include "sockets/socket.hpp"
#include "sockets/socket_poller.hpp"
#include "transport/channel.hpp"
#include "transport/tcp/record_writer.hpp"
#include "transport/tcp/requester.hpp"
#include "transport/tcp/responder.hpp"

namespace rpcrdma::detail::tcp {

class channel final : public detail::channel, private sockets::polled_socket {
public:
  /// One of `connect` and `accept` follows.
  explicit channel(const channel_setup& setup);

  void connect(const endpoint& peer, const std::optional<endpoint>& source,
               sockets::port_choice port);
  void accept(posix::descriptor socket, const endpoint& peer);

  /// A socket takes any memory. So once half of the pool is in use, what fits in a record gets
  /// ordinary memory, and the other half is left to the calls that wait their turn.
  [[nodiscard]] buffer unreserved_memory(std::size_t size) const override;

  // For the requester and the responder. None of these calls them back.

  [[nodiscard]] record_writer& writer() noexcept { return writer_; }
  /// As `record_writer::add`. The record leaves at the end of the pass at the latest.
  [[nodiscard]] bool send(const message_body& record) {
    if (batched_ % records_per_batch == 0) [[unlikely]]
      start_batch();
    ++batched_;
    return writer_.add(record);
  }
  /// Whether the socket has refused bytes that are still queued.
  [[nodiscard]] bool is_backed_up() const noexcept { return backed_up_; }
  /// The rest of the record that is arriving goes nowhere.
  void pass_over_record() noexcept { parser_.redirect({}); }
  /// The responder may be able to take the call that it could not.
  void retry_reading() noexcept {
    if (paused_) [[unlikely]]
      resuming_.schedule();
  }

private:
  /// A longer run of records leaves in parts, so that the peer works on one while we make the next.
  static constexpr std::size_t records_per_batch = 32;
  /// Reading further ahead saves system calls on small records, but a payload that lands in the
  /// staging area has to be copied. So a long record resets the distance, and it grows whenever it
  /// proves too short.
  static constexpr std::size_t least_lookahead = 2048;
  static constexpr std::size_t long_record = std::size_t{16} << 10U;

  void start_sending(call_table& calls, sender_rules rules, std::uint32_t credits) override;
  void fence() override;
  bool try_io() override;
  void set_watched(bool watched) override;

  void open();
  void on_ready(std::uint32_t events);
  void watch_for(std::uint32_t events);

  bool receive();
  std::span<const std::byte> take(std::span<const std::byte> bytes);
  std::span<const std::byte> take_small_records(std::span<const std::byte> bytes);
  bool begin_record();
  void end_record();
  void refuse_long_record();
  void resume();

  void start_batch();
  bool transmit();
  bool flush();
  void end_pass();

  void check_for_silence();
  void on_end_of_input();
  void fail_connection(errc code, std::string_view why);
  void fail_with_errno(int number);

  sockets::socket_poller* poller_;
  posix::descriptor socket_;
  bool watched_ = true;
  bool heard_ = false; ///< Some byte has arrived.

  wire::record_parser parser_;
  std::size_t lookahead_ = least_lookahead;
  bool paused_ = false;
  bool draining_ = false; ///< The pause is for good, and it closes once all has been written.
  std::vector<std::byte> read_ahead_;   ///< What was staged beyond the call that caused the pause,
  std::span<const std::byte> unparsed_; ///< and what is left of that.

  record_writer writer_;
  std::size_t batched_ = 0; ///< Records since the last attempt to write.
  bool backed_up_ = false;
  int send_errno_ = 0; ///< Reported once all that arrived before it has been read.

  std::optional<tcp::requester> requester_; ///< A server's is made for its first callback.
  tcp::responder responder_;

  posix::silence_limit silence_limit_;
  watch watch_;
  task flushing_;
  task resuming_;
  timer silence_timer_;
};

} // namespace rpcrdma::detail::tcp
