// SPDX-License-Identifier: BSD-3-Clause
#include "posix/socket_pair.hpp"
#include "tirpc/call_source.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

namespace rpcrdma::tirpc {
namespace {

/// Requests wait in a queue, which credits bound. The socket holds one byte while any does.
class thread_source final : public call_source {
public:
  thread_source(const url& address, const settings& wanted) : thread_(wanted.owner) {
    thread_.invoke([&] {
      server_.emplace(
          thread_.driver(), address, [this](request received) { push(std::move(received)); },
          server_options{.transport = wanted.transport});
    });
  }
  thread_source(const thread_source&) = delete;
  thread_source& operator=(const thread_source&) = delete;

  ~thread_source() override {
    {
      std::unique_lock lock(mutex_);
      all_sent_.wait_for(lock, last_replies, [this] { return unsent_ == 0; });
    }
    c::guarded([this] { thread_.invoke([this] { server_.reset(); }); });
  }

  [[nodiscard]] int descriptor() const noexcept override { return sockets_.near.get(); }
  [[nodiscard]] std::uint16_t port() const noexcept override { return server_->address().port; }

  call take() override {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty())
      return {};
    current_ = std::move(waiting_.front());
    waiting_.pop_front();
    if (char byte = 0; waiting_.empty())
      recv(descriptor(), &byte, 1, MSG_DONTWAIT);
    return {&current_.body(), current_.connection().info().peer};
  }

  bool has_more() override {
    const std::scoped_lock lock(mutex_);
    return ++served_ % batch != 0 && !waiting_.empty();
  }

  buffer reply_memory(std::size_t /*offset*/, std::size_t size) override {
    try {
      return current_.reply_buffer(size);
    } catch (const exception&) {
      return {};
    }
  }

  void reply(message answer) override {
    current_.reply(std::move(answer), [this](const error&) { count_unsent(-1); });
    count_unsent(1);
  }

private:
  void push(request received) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(received));
    if (waiting_.size() == 1)
      send(sockets_.far.get(), "", 1, MSG_NOSIGNAL);
  }

  void count_unsent(int change) {
    const std::scoped_lock lock(mutex_);
    unsent_ += change;
    if (unsent_ == 0)
      all_sent_.notify_all();
  }

  posix::socket_pair sockets_;
  std::mutex mutex_;
  std::deque<request> waiting_;
  int unsent_ = 0;
  std::condition_variable all_sent_;

  engine_thread thread_;
  std::optional<server> server_; ///< The engine thread's.

  request current_;
  unsigned served_ = 0;
};

} // namespace

std::unique_ptr<call_source> serve_on_thread(const url& address, const settings& wanted) {
  return std::make_unique<thread_source>(address, wanted);
}

} // namespace rpcrdma::tirpc
