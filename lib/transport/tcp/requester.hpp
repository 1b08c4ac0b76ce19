// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Sends a client's calls, or a server's callbacks, on one TCP connection, for a `call_table`.
//
// A call's long pieces are written from where they lie, and a reply's first result is read straight
// into the caller's memory if the binding can say where it starts. The peer never touches either,
// so a call that is given up needs no fence, and the connection stays: `detach` has the writer copy
// what has not left of the call, and the channel pass over what has not come of the reply.

#include "transport/call_table.hpp"
#include "wire/record_marking.hpp"

#include <vector>

namespace rpcrdma::detail::tcp {

class channel;

class requester final : private call_sender {
public:
  /// At most `credits` calls are in flight at a time.
  requester(channel& via, call_table& calls, sender_rules rules, std::uint32_t credits);

  /// Starts taking the table's calls.
  void start() noexcept { calls_->attach(*this); }
  /// Some of what was queued may have left.
  void on_written() noexcept { calls_->send_queued(); }
  /// The socket has been closed. Gives the table its calls back.
  void close(const error& cause);

  /// A small reply that has arrived whole.
  void on_reply(std::span<const std::byte> record);
  // Any other reply: the parser's events `head`, `full` and `record`.
  void begin_reply(wire::record_parser& parser);
  void continue_reply(wire::record_parser& parser);
  void end_reply(std::size_t size);

private:
  /// While this much waits for the socket, further calls stay in the table's queue, where giving
  /// one up costs no copy.
  static constexpr std::size_t most_unwritten = std::size_t{256} << 10U;
  /// How much of a reply the binding gets to see. No reply that it looks at is shorter.
  static constexpr std::size_t preview_size = 1024;

  /// The reply that is arriving. Its call stays among those that await one until it has ended.
  struct arriving_reply {
    pending_call* call = nullptr;
    bool is_preview = false; ///< Its start is going into `preview_`.
    buffer last;             ///< Takes all that is not in the call's `answer` yet.
  };

  call_id submit(message&& call, const call_options& options, reply_handler&& on_reply) override;
  bool send(pending_call& call) override;
  [[nodiscard]] bool has_credit_for(const pending_call& call) const noexcept override {
    return rules_.has_credit_for(call, in_flight_, credits_);
  }
  [[nodiscard]] std::uint32_t credits_in_use() const noexcept override { return in_flight_; }
  [[nodiscard]] const detail::channel& link() const noexcept override;
  [[nodiscard]] std::string obstacle_to(const pending_call& queued) const override;
  void give_up(pending_call& sent, errc why) override;

  [[nodiscard]] bool has_room_to_write() const noexcept;
  void on_unmatched_reply(std::uint32_t xid);
  [[nodiscard]] bool place_first_result(wire::record_parser& parser);
  void detach(pending_call& call);
  void finish(pending_call& call);

  channel* via_;
  call_table* calls_;
  sender_rules rules_;
  std::uint32_t credits_; ///< 0 while it is on probation.
  timer probation_;
  std::uint32_t in_flight_ = 0;
  intrusive_list<pending_call> sent_;
  std::uint64_t last_callback_end_ = 0; ///< In the stream.
  /// The XIDs of the latest calls that were given up, so that their replies are no surprise.
  std::vector<std::uint32_t> abandoned_;

  arriving_reply arriving_;
  std::vector<std::byte> preview_;
};

} // namespace rpcrdma::detail::tcp
