// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One end of a bare connection. It knows no protocol, so it sends whatever it is given.

#include "conform/xdr.hpp"
#include "fabric/interface.hpp"

#include <chrono>
#include <deque>
#include <optional>

namespace rpcrdma::conform {

class harness;

using duration = std::chrono::nanoseconds;

struct link_options {
  bytes private_data{}; ///< At most 56 bytes.
  /// What the queue pair can really do, whatever the private data says. With more room than it
  /// admits to, a case sees an oversized Send instead of a broken connection.
  std::size_t send_size = 16384;
  std::size_t receive_size = 16384;
  std::uint32_t receives = 16;
  std::uint32_t sends = 160; ///< The most that may be posted between two waits.
  rpcrdma::registration registration = registration::automatic;
};

/// A Send from the peer.
struct received_send {
  bytes data;
  std::optional<wire::remote_key> invalidated;
};

/// Memory that is open to the peer. Its key also covers guard bytes on both sides of `segment`, so
/// that a stray Write leaves evidence on every fabric.
class guarded_buffer {
public:
  static constexpr std::size_t guard_size = 64;
  static constexpr std::byte filler{0x5a}; ///< What a buffer for Writes holds at first.

  wire::segment segment; ///< What to tell the peer.

  [[nodiscard]] std::span<std::byte> content() const noexcept {
    return memory_.bytes().subspan(guard_size, memory_.size() - (2 * guard_size));
  }
  /// The first guard byte that has changed, counted from the start of the content.
  [[nodiscard]] std::optional<std::ptrdiff_t> damage() const noexcept;

private:
  friend class link;
  static constexpr std::byte guard{0xa5};
  buffer memory_;
};

/// `harness` makes it. A link that connected may expose memory; one that accepted may Read and
/// Write. Keys and memory last until it is closed. On a failed link, all of these do nothing.
class link final : public fabric::queue_pair_events, private fabric::completion {
public:
  link(harness& tester, link_options options);
  link(const link&) = delete;
  link& operator=(const link&) = delete;
  ~link() { pair_.reset(); }

  /// Posts a Send, which leaves during the next wait.
  void send(byte_view data, std::optional<wire::remote_key> invalidate = {});
  /// The next Send. Nothing if the time ran out, or if the link has failed and none is left.
  [[nodiscard]] std::optional<received_send> receive(std::optional<duration> limit = {});
  /// The Sends that have arrived and that `receive` has not yet returned.
  [[nodiscard]] const std::deque<received_send>& waiting() const noexcept { return received_; }

  /// These two throw `exception` if the memory cannot be registered.
  const guarded_buffer& expose_for_read(byte_view content);
  const guarded_buffer& expose_for_write(std::size_t size);
  /// Ends the peer's access, once, by the time of the next `flush`. The content stays readable.
  void revoke(const guarded_buffer& exposed);

  /// Posts an RDMA Write of `data` at the start of `target`, whatever the length of that.
  void write(wire::segment target, byte_view data);
  /// An RDMA Read. Nothing if the link failed or the time ran out.
  [[nodiscard]] std::optional<bytes> read(wire::segment source, std::optional<duration> limit = {});
  /// Waits until all that was posted has completed. False if the link failed or the time ran out.
  bool flush(std::optional<duration> limit = {});

  /// Disconnects at once. What has not left is lost.
  void close();
  /// False while the link is up.
  [[nodiscard]] const error& failure() const noexcept { return failure_; }
  [[nodiscard]] const bytes& peer_private_data() const noexcept { return peer_private_data_; }
  [[nodiscard]] const fabric::properties& properties() const noexcept { return properties_; }

  /// The last Sends each way, decoded, for `outcome::messages`.
  [[nodiscard]] std::vector<std::string> transcript() const;
  void clear_transcript() noexcept { history_.clear(); }

private:
  friend class harness;
  struct pinned_buffer {
    buffer memory;
    std::shared_ptr<fabric::pin> pin = fabric::make_pin();
  };
  struct logged_send {
    bool sent;
    received_send message;
  };

  bytes on_prepared() override;
  void on_established(byte_view private_data) override;
  void on_receive(byte_view data, std::optional<wire::remote_key> invalidated) override;
  void on_failure(error cause) override;
  void on_complete() override;

  pinned_buffer& hold(buffer memory, fabric::use purpose);
  guarded_buffer& expose(std::size_t size, fabric::use purpose);
  void remember(bool sent, received_send message);

  harness* tester_;
  link_options options_;
  bytes peer_private_data_;
  fabric::properties properties_;
  std::optional<endpoint> relayed_to_; ///< The real peer, if this goes through the recorder.
  bool established_ = false;
  error failure_;
  std::size_t unfinished_ = 0;
  std::deque<received_send> received_;
  std::deque<logged_send> history_;
  std::deque<guarded_buffer> exposed_buffers_;
  std::deque<pinned_buffer> exposed_;
  std::deque<pinned_buffer> in_transfer_; ///< Dropped whenever nothing is unfinished.
  std::unique_ptr<fabric::queue_pair> pair_;
};

} // namespace rpcrdma::conform
