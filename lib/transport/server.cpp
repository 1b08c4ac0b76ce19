// SPDX-License-Identifier: BSD-3-Clause

// A server is a listener on one engine, and channels on any. They share the acceptor, which holds
// the application's callbacks, and which lasts until the last channel has closed.

#include "engine/callback_gate.hpp"
#include "transport/channel.hpp"
#include "transport/limits.hpp"
#include "transport/listener.hpp"

#include <rpcrdma/server.hpp>

#include <fmt/format.h>

#include <mutex>
#include <unordered_map>

namespace rpcrdma {
namespace detail {

class acceptor final : public std::enable_shared_from_this<acceptor>,
                       public channel_owner,
                       private shutdown_hook {
public:
  acceptor(event_loop& loop, url address, request_handler on_request, server_options options)
      : loop_(&loop), address_(std::move(address)), on_request_(std::move(on_request)),
        options_(std::move(options)), admission_(loop, [this] { admit_arrivals(); }) {
    validate(options_);
    if (!on_request_)
      throw exception(errc::bad_option, "a server needs a request handler");
    // The accept hook may destroy the listener, so it does not run from the listener's own event.
    listener_.emplace(loop, address_, options_.transport, [this](std::unique_ptr<arrival> peer) {
      arrivals_.push_back(std::move(peer));
      admission_.schedule();
    });
    address_.port = listener_->local().port();
    loop.add(*this);
  }

  [[nodiscard]] const url& address() const noexcept { return address_; }

  void stop_listening() noexcept {
    admission_.unlink();
    arrivals_.clear();
    listener_.reset();
  }

  void destroy() {
    stopped_ = true;
    stop_listening();
    std::vector<member> open;
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [key, each] : members_)
        open.push_back(each);
    }
    for (const auto& [link, gated] : open) {
      if (is_linked() && link->mailbox() == loop_->mailbox())
        link->close_now({errc::closed, "the server was destroyed"});
      else
        link->close();
      if (gated)
        gated->gate.close();
    }
    if (is_linked()) {
      unlink();
      loop_->run_pending_tasks();
    }
  }

private:
  /// Stands between the acceptor and a channel on another engine, so that `destroy` can wait for
  /// that engine's callbacks. Channels on the server's own engine need no such thing, since the
  /// server is destroyed on that engine's thread.
  struct gated_owner final : channel_owner {
    explicit gated_owner(std::shared_ptr<acceptor> behind) noexcept : server(std::move(behind)) {}

    void on_established(channel& opened) override {
      gate.run([&] { server->on_established(opened); });
    }
    void on_request(request call) override {
      gate.run([&] { server->on_request(std::move(call)); });
    }
    void on_closed(channel& closed) override {
      gate.run([&] { server->report_closed(closed); });
      server->forget(closed);
    }

    std::shared_ptr<acceptor> server;
    callback_gate gate;
  };

  struct member {
    std::shared_ptr<channel> link;
    std::shared_ptr<gated_owner> gated; ///< Null on the server's own engine.
  };

  void on_engine_shutdown() override { stop_listening(); }

  void admit_arrivals() {
    const std::shared_ptr<acceptor> keep = shared_from_this();
    for (auto& peer : std::exchange(arrivals_, {}))
      if (listener_)
        loop_->guard([&] { admit(std::move(peer)); });
  }

  void admit(std::unique_ptr<arrival> peer) {
    event_loop* target = loop_;
    if (admitted_ >= options_.max_connections) {
      loop_->log_limited(log_level::warning,
                         fmt::format("refused {}: the limit of {} connections is reached",
                                     peer->peer().to_string(), options_.max_connections));
      peer->refuse_as_full();
      target = nullptr;
    } else if (options_.on_accept) {
      engine* chosen = options_.on_accept(peer->peer());
      target = chosen != nullptr ? &access::loop(*chosen) : nullptr;
    }
    if (target == nullptr) {
      loop_->count(stat::connections_refused);
      return;
    }
    if (&target->context() != &loop_->context())
      throw exception(errc::bad_option, "on_accept chose an engine of another context");

    ++admitted_;
    if (target == loop_)
      open(*target, *peer);
    else
      target->mailbox()->post([self = shared_from_this(), target, peer = std::move(peer)] {
        self->open(*target, *peer);
      });
  }

  void open(event_loop& loop, arrival& peer) {
    const auto gated = &loop == loop_ ? nullptr : std::make_shared<gated_owner>(shared_from_this());
    const auto owner = gated ? gated : std::shared_ptr<channel_owner>(shared_from_this());
    const auto opened =
        peer.make_channel({loop, owner, options_.transport, options_.stall_timeout});
    {
      const std::scoped_lock lock(mutex_);
      if (stopped_)
        return;
      members_.emplace(opened.get(), member{opened, gated});
    }
    peer.accept();
  }

  void on_established(channel& opened) override {
    if (options_.on_connect && !stopped_)
      opened.loop().guard([&] { options_.on_connect(opened.handle()); });
  }

  void on_request(request call) override {
    if (!stopped_.load(std::memory_order_relaxed))
      on_request_(std::move(call));
  }

  void on_closed(channel& closed) override {
    report_closed(closed);
    forget(closed);
  }

  /// After `on_close`, so that `destroy` still finds the channel while that hook runs.
  void forget(channel& closed) {
    const std::scoped_lock lock(mutex_);
    members_.erase(&closed);
  }

  void report_closed(channel& closed) {
    --admitted_;
    if (stopped_)
      return;
    const error& cause = closed.cause();
    const bool ordinary = cause == errc::connection_lost || cause == errc::closed;
    const std::string line =
        fmt::format("{} {}: {}", closed.was_established() ? "lost" : "could not accept",
                    closed.info().peer.to_string(), cause.detail());
    if (ordinary)
      closed.loop().log(log_level::debug, line);
    else
      closed.loop().log_limited(log_level::warning, line);
    if (options_.on_close && closed.was_established())
      closed.loop().guard([&] { options_.on_close(closed.handle(), cause); });
  }

  event_loop* loop_; ///< Valid while this is among its shutdown hooks.
  url address_;
  request_handler on_request_;
  server_options options_;

  std::optional<listener> listener_;
  std::vector<std::unique_ptr<arrival>> arrivals_;
  task admission_;

  std::atomic<bool> stopped_{false};
  std::atomic<std::size_t> admitted_{0};
  std::mutex mutex_;
  std::unordered_map<channel*, member> members_;
};

} // namespace detail

server::server(engine& driver, const url& address, request_handler on_request,
               server_options options)
    : acceptor_(std::make_shared<detail::acceptor>(detail::access::loop(driver), address,
                                                   std::move(on_request), std::move(options))) {}

server::~server() { acceptor_->destroy(); }

const url& server::address() const noexcept { return acceptor_->address(); }

void server::stop_listening() { acceptor_->stop_listening(); }

} // namespace rpcrdma
