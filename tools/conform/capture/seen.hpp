// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A captured Send with its transport header decoded, and what is kept of a call.

#include "conform/capture/rules.hpp"

#include <vector>

namespace rpcrdma::conform::capture_mode {

/// It points into its event.
struct seen_message {
  explicit seen_message(const event& from);

  const captured_send& send;
  const frame_stamp& at;
  wire::header header;
  wire::status status;

  /// The capture holds too little of it to tell whether its header is good.
  [[nodiscard]] bool is_cut_off() const noexcept {
    return status == wire::status::truncated && !send.is_whole();
  }
  [[nodiscard]] bool is(wire::procedure proc) const noexcept {
    return status == wire::status::ok && header.proc == proc;
  }
  [[nodiscard]] bool has_chunks() const noexcept {
    return !header.reads.empty() || !header.writes.empty() || header.reply;
  }
  /// What the capture holds of the bytes after a good header.
  [[nodiscard]] byte_view payload() const noexcept {
    return byte_view(send.head).subspan(header.size);
  }
  /// The inline RPC message's own word for it, if the capture holds that.
  [[nodiscard]] std::optional<wire::direction> direction() const noexcept;
  /// No other protocol would send these bytes by chance.
  [[nodiscard]] bool is_unmistakable() const noexcept;
};

/// "frame 7: RDMA_MSG xid ...", with a line for each chunk.
[[nodiscard]] std::string show(const captured_send& send, const frame_stamp& at);
[[nodiscard]] inline std::string show(const seen_message& message) {
  return show(message.send, message.at);
}

enum class chunk_kind : std::uint8_t { read, write, reply };

struct offered_segment {
  wire::segment range;
  chunk_kind kind = chunk_kind::read;
  std::uint64_t written = 0; ///< The sum of the Writes to it.
  std::uint64_t reach = 0;   ///< Where the furthest of them ended, counted from its start.

  [[nodiscard]] bool holds(const wire::segment& access) const noexcept {
    return access.handle == range.handle && access.offset - range.offset < range.length;
  }
};

/// A call that has had no reply yet.
struct open_call {
  frame_stamp at;
  captured_send send; ///< Its header, and the start of what follows.
  /// In the order of the header: the Read list, the Write chunks, and the Reply chunk.
  std::vector<offered_segment> segments{};
  /// Of an NFS call whose results may be placed. The auth bodies are left out.
  std::optional<wire::call_header> nfs{};
  std::optional<rule> unused_by{};  ///< The rule by which its Write chunks have to stay unused.
  std::optional<rule> bad_answer{}; ///< If its header is bad, the rule for the answer to that.
  bool has_chunks = false;
  bool takes_credit = false;
  /// The capture may lack Writes for it, or even its reply.
  bool has_gap = false;
  /// A reply with its XID may belong to another call.
  bool is_ambiguous = false;
};

} // namespace rpcrdma::conform::capture_mode
