// SPDX-License-Identifier: BSD-3-Clause
#include "contenders/stream.hpp"

#include "common/console.hpp"
#include "load/host.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

namespace rpcrdma::bench {
namespace {

constexpr std::size_t batch_window = std::size_t{256} * 1024;
/// From this size on, a system call for each payload is cheaper than copying it out of a batch.
constexpr std::size_t bulk_payload = std::size_t{32} * 1024;
constexpr std::size_t bulk_window = 2048;
/// Below this size, copying a payload is cheaper than another iovec.
constexpr std::size_t lend_from = 512;
/// A longer run of messages leaves in parts, so that both ends work at once, as on `iwarp://`.
constexpr unsigned messages_per_batch = 32;
/// With more sockets than this, a spinning thread asks epoll instead of trying each.
constexpr std::size_t spin_directly = 2;

/// The bytes that a socket call moved.
std::size_t moved(ssize_t result) {
  if (result >= 0)
    return static_cast<std::size_t>(result);
  if (errno == ECONNRESET || errno == EPIPE)
    throw stream_closed();
  if (errno != EAGAIN && errno != EINTR)
    throw_errno("TCP connection");
  return 0;
}

/// One thread's streams.
class stream_set {
public:
  explicit stream_set(bool spins) : spins_(spins) {}

  void add(std::unique_ptr<stream> added) {
    streams.push_back(std::move(added));
    if (!is_direct())
      for (; watched_ < streams.size(); ++watched_)
        ready.add(streams[watched_]->fd(), {.ptr = streams[watched_].get()});
  }

  void remove(const stream& gone) {
    const auto found = std::ranges::find(streams, &gone, &std::unique_ptr<stream>::get);
    watched_ -= static_cast<std::size_t>(found - streams.begin()) < watched_ ? 1U : 0U;
    streams.erase(found);
  }

  /// Each socket is tried in turn. Such sockets stay out of epoll, which would slow their input.
  [[nodiscard]] bool is_direct() const noexcept {
    return spins_ && streams.size() <= spin_directly;
  }
  std::span<const epoll_event> wait(std::chrono::nanoseconds limit) {
    return ready.wait(spins_ ? std::chrono::nanoseconds(0) : limit);
  }

  bool serve(stream& one) {
    const bool received = !one.is_clogged() && one.receive();
    flush(one);
    return received;
  }

  void flush(stream& one) {
    one.flush();
    if (is_direct())
      return;
    const std::uint32_t wanted =
        (one.is_clogged() ? 0U : EPOLLIN) | (one.has_output() ? EPOLLOUT : 0U);
    if (std::exchange(one.watched, wanted) != wanted)
      ready.change(one.fd(), wanted, {.ptr = &one});
  }

  ready_set ready;
  std::vector<std::unique_ptr<stream>> streams;

private:
  bool spins_;
  std::size_t watched_ = 0;
};

class stream_client final : public requester {
public:
  explicit stream_client(bool spins) : set(spins) {}

  void issue(slot& next) override {
    stream* through = set.streams[next.connection].get();
    through->issue(next);
    if (!serving_ && (unflushed_.empty() || unflushed_.back() != through))
      unflushed_.push_back(through);
  }

  void progress(std::chrono::nanoseconds limit) override {
    for (stream* each : unflushed_)
      set.flush(*each);
    unflushed_.clear();

    bool received = false;
    serving_ = true; // A reply starts a call on its own stream, and `serve` flushes that.
    if (set.is_direct())
      for (const auto& each : set.streams)
        received |= set.serve(*each);
    else
      for (const epoll_event& event : set.wait(std::min(limit, longest_sleep)))
        received |= set.serve(*static_cast<stream*>(event.data.ptr));
    serving_ = false;
    watchdog_.observe(received || limit != no_limit);
  }

  stream_set set;

private:
  static constexpr std::chrono::nanoseconds longest_sleep = std::chrono::seconds(1);

  std::vector<stream*> unflushed_;
  bool serving_ = false;
  watchdog watchdog_;
};

/// A failure ends that connection alone.
void serve_or_drop(stream_set& set, stream& one, socket_inbox& inbox) {
  try {
    set.serve(one);
    return;
  } catch (const stream_closed&) { // NOLINT(bugprone-empty-catch): the client has finished.
  } catch (const std::exception& failure) {
    cli::say_limited(failure.what());
  }
  inbox.note_closed();
  set.remove(one);
}

} // namespace

stream::stream(descriptor socket, std::size_t max_head)
    : socket_(std::move(socket)), capacity_(max_head + batch_window),
      staging_(std::make_unique_for_overwrite<std::byte[]>(capacity_)) {} // NOLINT(*-c-arrays)

bool stream::receive() {
  const auto payload = body_ ? body_->payload : std::span<std::byte>();
  const std::size_t window = bulk_ && staged_ < bulk_window ? bulk_window : batch_window;
  std::array<iovec, 2> parts{{{payload.data(), payload.size()},
                              {&staging_[staged_], std::min(window, capacity_ - staged_)}}};
  msghdr both{};
  both.msg_iov = parts.data();
  both.msg_iovlen = parts.size();
  const ssize_t result = payload.empty()
                             ? recv(fd(), parts[1].iov_base, parts[1].iov_len, MSG_DONTWAIT)
                             : recvmsg(fd(), &both, MSG_DONTWAIT);
  if (result == 0)
    throw stream_closed();
  const std::size_t count = moved(result);
  if (count == 0)
    return false;
  const std::size_t placed = std::min(count, payload.size());
  if (body_)
    body_->payload = payload.subspan(placed);
  staged_ += count - placed;
  parse();
  return true;
}

void stream::parse() {
  std::span<std::byte> staged(staging_.get(), staged_);
  for (unsigned messages = 0;;) {
    if (!body_) {
      body_ = on_head(staged);
      if (!body_)
        break;
      bulk_ = body_->payload.size() >= bulk_payload;
    }
    auto& [payload, rest] = *body_;
    const std::size_t here = std::min(staged.size(), payload.size());
    if (here != 0 && payload.data() != staged.data())
      std::memcpy(payload.data(), staged.data(), here);
    payload = payload.subspan(here);
    const std::size_t dropped = std::min(staged.size() - here, rest);
    rest -= dropped;
    staged = staged.subspan(here + dropped);
    if (!payload.empty() || rest != 0)
      break;
    body_.reset();
    on_message();
    if (++messages % messages_per_batch == 0)
      flush();
  }
  staged_ = staged.size();
  if (staged_ != 0 && staged.data() != staging_.get())
    std::memmove(staging_.get(), staged.data(), staged_);
}

std::span<std::byte> stream::sink(std::span<std::byte> staged, std::size_t size) {
  if (staged.size() >= size)
    return staged.first(size);
  if (!sink_ || sink_->bytes().size() < size)
    sink_.emplace(size);
  return sink_->bytes().first(size);
}

std::byte* stream::extend(std::size_t size) {
  if (filling_.size() < filled_ + size)
    filling_.resize(2 * (filled_ + size));
  return filling_.data() + std::exchange(filled_, filled_ + size);
}

void stream::lend(std::span<const std::byte> bytes) {
  if (bytes.size() < lend_from)
    std::ranges::copy(bytes, extend(bytes.size()));
  else
    pieces_.push_back({filled_, bytes});
}

bool stream::is_clogged() const noexcept { return filled_ > max_depth * (2 * lend_from); }

bool stream::start_batch() {
  if (filled_ == 0)
    return false;
  std::swap(filling_, leaving_);
  pieces_.push_back({std::exchange(filled_, 0), {}});
  parts_.clear();
  sent_ = 0;
  for (std::size_t begin = 0; const auto& [own_end, lent] : pieces_) {
    if (own_end != begin)
      parts_.push_back({&leaving_[begin], own_end - begin});
    if (!lent.empty()) // NOLINTNEXTLINE(*-const-cast): iovec has no const form.
      parts_.push_back({const_cast<std::byte*>(lent.data()), lent.size()});
    begin = own_end;
  }
  pieces_.clear();
  return true;
}

void stream::flush() {
  while (has_output() || start_batch()) {
    msghdr batch{};
    batch.msg_iov = &parts_[sent_];
    batch.msg_iovlen = std::min<std::size_t>(parts_.size() - sent_, IOV_MAX);
    constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    std::size_t count = moved(batch.msg_iovlen == 1
                                  ? send(fd(), parts_[sent_].iov_base, parts_[sent_].iov_len, flags)
                                  : sendmsg(fd(), &batch, flags));
    const std::size_t end = sent_ + batch.msg_iovlen;
    while (sent_ < end && count >= parts_[sent_].iov_len)
      count -= parts_[sent_++].iov_len;
    if (sent_ < end) {
      iovec& cut = parts_[sent_];
      cut = {static_cast<std::byte*>(cut.iov_base) + count, cut.iov_len - count};
      return;
    }
  }
}

std::unique_ptr<requester>
stream_requester(const setup& client, lane& work,
                 const std::function<std::unique_ptr<stream>(descriptor, std::span<slot>)>& make) {
  auto made = std::make_unique<stream_client>(client.threads.poll);
  for (unsigned number = 0; number < work.load.connections + work.load.idle; ++number)
    made->set.add(make(connect_socket(client), work.slots_of(number)));
  return made;
}

std::unique_ptr<service>
stream_service(const setup& server,
               const std::function<std::unique_ptr<stream>(descriptor)>& make) {
  return serve_sockets(server, [make, spins = server.threads.poll](socket_inbox& inbox,
                                                                   const std::stop_token& stop) {
    stream_set set(spins);
    set.ready.add(inbox.fd(), {.ptr = nullptr});
    for (unsigned pass = 0; !stop.stop_requested(); ++pass) {
      if (set.is_direct() && pass % 1024 != 0) {
        for (std::size_t index = set.streams.size(); index-- != 0;)
          serve_or_drop(set, *set.streams[index], inbox);
        continue;
      }
      for (const epoll_event& event : set.wait(requester::no_limit)) {
        if (event.data.ptr != nullptr)
          serve_or_drop(set, *static_cast<stream*>(event.data.ptr), inbox);
        else if (descriptor socket{inbox.take()})
          set.add(make(std::move(socket)));
      }
    }
  });
}

} // namespace rpcrdma::bench
