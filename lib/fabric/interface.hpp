// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The narrow RDMA interface: what a reliable-connected queue pair means, and no more.
//
// Three rules keep its users simple.
//
//  1. Posting cannot fail, and never calls back. Work is queued in order, and leaves as one chain
//     when the engine's pass ends. The fabric counts send-queue slots and picks what to signal.
//  2. A queue pair that breaks reports `on_failure` once, and then nothing more: no flushed work.
//  3. Destroying a queue pair is the fence. It disconnects and drains; afterwards the fabric
//     touches no memory, and every key that it exposed is dead. Pins and posted memory last until
//     then.
//
// All of it belongs to the engine's thread. Nothing is destroyed from inside its own events.
//
// `rpcrdma conform` and `rpcrdma doctor` include this header and drive queue pairs themselves, to
// send what the transport never would. So it includes public headers alone. The library includes
// fabric.hpp, which adds what needs the engine's headers.

#include <rpcrdma/address.hpp>
#include <rpcrdma/buffer.hpp>
#include <rpcrdma/callback.hpp>
#include <rpcrdma/engine.hpp>
#include <rpcrdma/error.hpp>
#include <rpcrdma/options.hpp>
#include <rpcrdma/wire.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rpcrdma::fabric {

using detail::event_loop;

/// What memory is pinned for.
enum class use : std::uint8_t {
  local,        ///< The source of our Writes. If the pool's or a region, it may be filled later.
  read_sink,    ///< The sink of our Reads.
  remote_read,  ///< To be exposed to the peer's Reads.
  remote_write, ///< To be exposed to the peer's Writes.
};

/// Memory that one queue pair can use. It does not keep the memory alive. It is dropped on the
/// engine's thread, after the work on it has completed or the queue pair has been destroyed.
struct pin;
/// An empty pin, for a user outside the library, who cannot see how large one is.
[[nodiscard]] std::shared_ptr<pin> make_pin();

/// Is told that a piece of work has finished. Work with none may go unsignalled.
class completion {
public:
  virtual void on_complete() = 0;

protected:
  ~completion() = default;
};

/// For a Send that invalidates nothing. GCC passes `std::nullopt` by storing one byte and loading
/// eight, which stalls the load; this is read whole.
inline constexpr std::optional<wire::remote_key> no_key{};

struct queue_pair_options {
  std::size_t send_size = 4096;    ///< The longest Send that we post.
  std::size_t receive_size = 4096; ///< A longer Send from the peer breaks the connection.
  /// Receives to keep posted. With little locked memory there are fewer, down to `min_receives`.
  std::uint32_t receives = 70;
  std::uint32_t min_receives = 8;
  /// Lets the fabric take receives from a queue that the engine's connections share, where a Send
  /// that finds that queue empty is repeated. Twice `receives` unread Sends then break the
  /// connection. It is for the side that accepts.
  bool may_share_receives = false;
  /// The peer registers memory by work requests, which some devices cannot repeat with a Send.
  bool peer_binds = false;
  /// The most Sends that may wait to leave. One more is `errc::protocol_violation`: only a peer
  /// that ignores its credits and does not take its replies can cause it.
  std::uint32_t sends = 70;
  /// A requester exposes memory and issues no Read or Write. A responder does the opposite.
  bool exposes = false;
  rpcrdma::registration registration = registration::automatic;
  bool crc = false;
  std::optional<std::uint8_t> tos{};
  std::optional<endpoint> source{};
  /// The queue pair fails within this time of its peer's host falling silent.
  std::chrono::milliseconds peer_timeout = std::chrono::milliseconds::max();
};

/// Known from `on_prepared` on; `local` from `on_established` on.
struct properties {
  endpoint local;
  endpoint peer;
  std::string device;
  std::uint32_t receives = 0;                                   ///< How many the peer may use.
  rpcrdma::registration registration = registration::automatic; ///< The mode in use.
  bool can_send_invalidate = false;
  /// Every key that `expose` returns may be invalidated remotely.
  bool can_take_invalidate = false;
  bool pins_memory = false; ///< Registrations count against the budget.
  /// Below this many bytes, copying into the pool is cheaper than pinning lent memory.
  std::size_t copy_below = 0;
};

class queue_pair_events {
public:
  /// The device is known and the receives are posted. Returns the private data, at most 56 bytes,
  /// for the connect request or the accept. It comes again if the fabric has to start over with
  /// other properties.
  virtual std::vector<std::byte> on_prepared() = 0;
  /// Comes before any receive. On IB and RoCE the peer's private data has zeros after it.
  virtual void on_established(std::span<const std::byte> private_data) = 0;
  /// One Send, valid until this returns. Its receive is posted again before any work queued from
  /// here leaves. A key that it invalidated is dead already, and is still passed to `revoke`.
  virtual void on_receive(std::span<const std::byte> bytes,
                          std::optional<wire::remote_key> invalidated) = 0;
  /// Comes after every Send that arrived whole before the break.
  virtual void on_failure(error cause) = 0;

protected:
  ~queue_pair_events() = default;
};

/// Work may be posted from `on_established` on. After a failure, posts are accepted and ignored.
/// Sends and Writes complete in order, and so do Reads. A Write is placed before a later Send
/// arrives. A Send does not wait for an earlier Read.
class queue_pair {
public:
  queue_pair() = default;
  queue_pair(const queue_pair&) = delete;
  queue_pair& operator=(const queue_pair&) = delete;
  virtual ~queue_pair() = default;

  [[nodiscard]] const fabric::properties& properties() const noexcept { return properties_; }

  /// Readies memory that is not empty. A pool block or an application's region is registered once
  /// per shared domain; other memory for this pin alone. Nothing is posted. `errc::no_memory` means
  /// that it may work once others have released theirs.
  [[nodiscard]] virtual error pin_memory(const buffer& memory, use purpose, pin& out) = 0;

  /// Opens exactly the pinned bytes to the peer, in the pin's direction, ahead of any later Send.
  /// Once per pin, which may be moved afterwards.
  [[nodiscard]] virtual wire::segment expose(pin& memory) = 0;
  /// Ends that access, once, after the peer's reply. True means that the key is dead now. Otherwise
  /// `done` is told when it is, unless the queue pair fails first.
  [[nodiscard]] virtual bool revoke(pin& memory, wire::remote_key key, completion& done) = 0;

  /// Queues a Send of `size` bytes, and returns where they go. The caller fills them in before it
  /// posts anything else or returns to the engine.
  [[nodiscard]] virtual std::byte*
  send(std::size_t size, std::optional<wire::remote_key> invalidate, completion* done) = 0;
  /// Moves `remote.length` bytes, more than 0, at `offset` in the pin.
  virtual void write(const pin& source, std::size_t offset, wire::segment remote,
                     completion* done) = 0;
  virtual void read(const pin& sink, std::size_t offset, wire::segment remote,
                    completion* done) = 0;

  /// Optional, during `on_receive`: some of the bytes that it was given, in a buffer that keeps
  /// them. If that is empty, they have to be copied.
  [[nodiscard]] virtual buffer keep_received(std::span<const std::byte> /*bytes*/) { return {}; }

  /// Optional, before destruction, which may otherwise have to wait for the device. No event or
  /// completion follows. True means that destruction will not wait now; otherwise `done` is told
  /// when it will not. This is no fence yet.
  [[nodiscard]] virtual bool disconnect(completion& /*done*/) { return true; }

protected:
  fabric::properties properties_;
};

/// A peer that asks to connect. It may move to another thread; destroying it rejects the peer.
class connect_request {
public:
  connect_request() = default;
  connect_request(const connect_request&) = delete;
  connect_request& operator=(const connect_request&) = delete;
  virtual ~connect_request() = default;

  [[nodiscard]] virtual endpoint peer() const = 0;
  /// What `on_established` will give. A fabric that shares no receives need not tell it so early.
  [[nodiscard]] virtual std::span<const std::byte> private_data() const noexcept { return {}; }
  /// Once, on the thread of `loop`, which has the listener's context. Failures are events.
  [[nodiscard]] virtual std::unique_ptr<queue_pair>
  accept(event_loop& loop, const queue_pair_options& options, queue_pair_events& events) = 0;
  /// In place of `accept`: rejects the peer with at most 56 bytes of private data, as in
  /// rejection.hpp. A fabric that cannot carry them leaves the rejection to the destructor.
  virtual void reject(std::span<const std::byte> /*private_data*/) {}
};

/// Destroying it frees the port at once. Accepted connections live on.
class listener {
public:
  listener() = default;
  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  virtual ~listener() = default;

  [[nodiscard]] virtual endpoint local() const = 0;
};

struct listen_options {
  /// How long a peer may take over its connect request, where the fabric reads that itself.
  std::chrono::milliseconds handshake_timeout{10'000};
  std::optional<std::uint8_t> tos{};
};

using request_sink = callback<std::unique_ptr<connect_request>>;

/// One kind of fabric, on one engine.
class provider {
public:
  provider() = default;
  provider(const provider&) = delete;
  provider& operator=(const provider&) = delete;
  virtual ~provider() = default;

  /// Throws `exception` with the cause.
  [[nodiscard]] virtual std::unique_ptr<listener>
  listen(const endpoint& local, const listen_options& options, request_sink on_request) = 0;
  /// Failures are events. The caller limits how long it may take.
  [[nodiscard]] virtual std::unique_ptr<queue_pair>
  connect(const endpoint& peer, const queue_pair_options& options, queue_pair_events& events) = 0;
};

/// The inside of an engine, which a fabric runs on.
[[nodiscard]] event_loop& loop_of(engine& driver) noexcept;
/// The fabric that a URL's scheme names. Throws `errc::bad_address` for `tcp`.
provider& provider_for(event_loop& loop, scheme kind);

} // namespace rpcrdma::fabric
