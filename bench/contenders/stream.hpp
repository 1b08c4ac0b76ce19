// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Messages on a TCP socket, as fast as we know how: one system call takes in or sends out a whole
// batch, and large payloads go between the socket and their own memory with no further copy.

#include "contenders/sockets.hpp"

#include <sys/uio.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace rpcrdma::bench {

/// The other end has closed the connection.
struct stream_closed : std::runtime_error {
  stream_closed() : std::runtime_error("the peer closed the TCP connection") {}
};

class stream {
public:
  /// `on_head` may ask for up to `max_head` bytes at once.
  stream(descriptor socket, std::size_t max_head);
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  virtual ~stream() = default;

  [[nodiscard]] int fd() const noexcept { return socket_.get(); }
  /// Neither of these waits. `receive` returns whether any bytes came.
  bool receive();
  void flush();
  [[nodiscard]] bool has_output() const noexcept { return sent_ < parts_.size(); }
  /// The peer sends calls and leaves their replies: take no more for now.
  [[nodiscard]] bool is_clogged() const noexcept;

  /// Queues a client's call.
  virtual void issue(slot& /*next*/) {}

  std::uint32_t watched = EPOLLIN;

protected:
  /// What follows a message's head.
  struct body {
    std::span<std::byte> payload{}; ///< Where it goes. That may be where it is staged.
    std::size_t rest = 0;           ///< Bytes after it, to drop.
  };
  /// Takes the head of the next message off `staged`, if it is all there.
  virtual std::optional<body> on_head(std::span<std::byte>& staged) = 0;
  virtual void on_message() = 0;

  /// Queues bytes for the caller to fill at once.
  std::byte* extend(std::size_t size);
  /// Queues bytes that stay as they are until they have left.
  void lend(std::span<const std::byte> bytes);
  /// Where a server takes a payload that starts at `staged`: right there if it is whole.
  std::span<std::byte> sink(std::span<std::byte> staged, std::size_t size);

private:
  /// Output that has not been handed to the kernel: own bytes up to `own_end`, then lent ones.
  struct piece {
    std::size_t own_end;
    std::span<const std::byte> lent;
  };

  void parse();
  bool start_batch();

  descriptor socket_;

  std::size_t capacity_;
  std::unique_ptr<std::byte[]> staging_; // NOLINT(*-avoid-c-arrays): its pages stay untouched.
  std::size_t staged_ = 0;
  std::optional<body> body_;
  bool bulk_ = false;
  std::optional<page_block> sink_;

  std::vector<std::byte> filling_;
  std::size_t filled_ = 0;
  std::vector<piece> pieces_;
  std::vector<std::byte> leaving_;
  std::vector<iovec> parts_;
  std::size_t sent_ = 0;
};

/// A requester with a stream for each connection.
std::unique_ptr<requester>
stream_requester(const setup& client, lane& work,
                 const std::function<std::unique_ptr<stream>(descriptor, std::span<slot>)>& make);
std::unique_ptr<service>
stream_service(const setup& server, const std::function<std::unique_ptr<stream>(descriptor)>& make);

} // namespace rpcrdma::bench
