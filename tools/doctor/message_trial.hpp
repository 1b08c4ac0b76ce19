// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A client and a server of the library, which call each other through a device and check each byte.

#include "doctor/loopback.hpp"
#include "doctor/test_data.hpp"

#include <deque>

namespace rpcrdma::doctor {

/// How a call's argument, or its result, travels (RFC 8166, section 3.5).
enum class transfer_form : std::uint8_t {
  in_send, ///< Inline.
  placed,  ///< By a Read chunk, or a Write chunk.
  whole,   ///< In a Long Call, or a Long Reply.
};

struct message_form {
  const char* name;
  transfer_form argument = transfer_form::in_send;
  transfer_form result = transfer_form::in_send;
  bool is_callback = false;
  unsigned at_once = 1; ///< How many such calls are in flight together.

  [[nodiscard]] constexpr bool has_chunks() const noexcept {
    return argument != transfer_form::in_send || result != transfer_form::in_send;
  }
};

inline constexpr message_form both_chunks{"Read and Write chunk", transfer_form::placed,
                                          transfer_form::placed};

/// Whatever goes wrong throws `exception`, and the loopback's `step` then says what was being done.
class message_trial {
public:
  /// Connects.
  message_trial(loopback& place, connection_options options);

  [[nodiscard]] const connection_info& info() const noexcept { return outgoing_.info(); }

  /// Moves `size` bytes in each of the form's chunks, or each way if it has none, and makes sure by
  /// the counters that they went in that form.
  void exchange(const message_form& form, std::size_t size);
  /// Does so in every form and in several sizes, and makes sure that the keys were made and ended
  /// as the connection's mode says. Returns a summary. Throws `errc::unsupported` if all went well,
  /// but without the remote invalidation that was agreed.
  [[nodiscard]] std::string exchange_all();

private:
  struct open_call {
    std::uint32_t number = 0;
    std::size_t result_size = 0;
    buffer argument{};
    buffer room{}; ///< For a placed result, with guard bytes around it.
    std::optional<reply> answer{};
  };

  void start(const message_form& form, std::size_t size);
  void serve(request call);
  void check_result(open_call& call) const;
  [[nodiscard]] std::vector<std::size_t> sizes_for(const message_form& form) const;

  loopback* place_;
  std::size_t longest_;
  test_data data_;
  std::uint32_t next_number_ = 0;
  error failure_;
  // Destroying the client completes its calls, so these have to outlive it.
  std::deque<open_call> calls_;
  connection outgoing_;
  connection incoming_; ///< The server's end, known from the first call on.
  std::optional<server> responder_;
  std::optional<client> requester_;
};

} // namespace rpcrdma::doctor
