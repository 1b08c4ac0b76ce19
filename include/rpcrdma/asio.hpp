// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// Boost.Asio (1.81 or later) on top of the C++ API: callbacks, futures, coroutines, and
/// cancellation slots. This is the only header that includes Boost.
///
/// The executor has to be served by one thread, which becomes the engine's.

#include <utility> // Before Asio, whose awaitable.hpp forgets it in some releases.

#include <rpcrdma/client.hpp>
#include <rpcrdma/server.hpp>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>

#include <deque>
#include <memory>
#include <vector>

namespace rpcrdma {

/// Drives an engine from an executor, which it keeps from running out of work until it is
/// destroyed. The engine outlives it. The rest of the API is then called from that executor.
class asio_driver {
public:
  /// Starts to poll `driven` whenever it has work. Nothing else may drive that engine meanwhile.
  asio_driver(engine& driven, const boost::asio::any_io_executor& executor)
      : state_(std::make_shared<state>(
            &driven, boost::asio::posix::stream_descriptor(executor, driven.descriptor()))) {
    poll_soon(state_);
  }
  asio_driver(const asio_driver&) = delete;
  asio_driver& operator=(const asio_driver&) = delete;
  /// Stops polling, so that the executor can run out of work. The engine and its connections stay
  /// open.
  ~asio_driver() {
    state_->driven = nullptr;
    state_->ready.release(); // The descriptor is the engine's.
  }

  /// Returns the engine that is driven, to make a plain `client` or `server` on it.
  [[nodiscard]] engine& get_engine() const noexcept { return *state_->driven; }
  /// Returns the executor whose thread is the engine's thread.
  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept {
    return state_->ready.get_executor();
  }

private:
  struct state {
    state(engine* owner, boost::asio::posix::stream_descriptor descriptor)
        : driven(owner), ready(std::move(descriptor)) {}
    engine* driven;
    boost::asio::posix::stream_descriptor ready;
  };

  static void poll_soon(const std::shared_ptr<state>& self) {
    boost::asio::post(self->ready.get_executor(), [self] { poll(self); });
  }

  static void poll(const std::shared_ptr<state>& self) {
    if (self->driven == nullptr)
      return;
    try {
      self->driven->poll();
    } catch (...) {
      poll_soon(self);
      throw;
    }
    if (self->driven != nullptr)
      self->ready.async_wait(boost::asio::posix::descriptor_base::wait_read,
                             [self](const boost::system::error_code&) { poll(self); });
  }

  std::shared_ptr<state> state_;
};

/// A reply, with the details that an error code alone would lose.
struct asio_reply : reply {
  error failure; ///< Says why the call failed and whether it may have run. False after a success.
};

namespace detail {

/// Makes a `callback` of an Asio handler. It completes on the handler's own executor, and keeps
/// that executor in work until then.
template <class... Args, class Handler>
auto complete_later(Handler handler, const boost::asio::any_io_executor& fallback) {
  auto work = boost::asio::make_work_guard(boost::asio::get_associated_executor(handler, fallback));
  return [handler = std::move(handler), work = std::move(work)](Args... args) mutable {
    const auto executor = work.get_executor();
    boost::asio::post(executor, [handler = std::move(handler), work = std::move(work),
                                 ... args = std::move(args)]() mutable {
      boost::asio::get_associated_cancellation_slot(handler).clear();
      std::move(handler)(std::move(args)...);
    });
  };
}

/// Has a terminal cancellation of `handler` run `action` on `executor`.
void on_cancellation(auto& handler, const boost::asio::any_io_executor& executor,
                     const auto& action) {
  if (auto slot = boost::asio::get_associated_cancellation_slot(handler); slot.is_connected())
    slot.assign([executor, action](boost::asio::cancellation_type type) {
      if ((type & boost::asio::cancellation_type::terminal) != boost::asio::cancellation_type::none)
        boost::asio::dispatch(executor, action);
    });
}

} // namespace detail

/// A `client` whose calls take any completion token. It is made and destroyed on the executor's
/// thread, or while that does not run.
class asio_client {
public:
  /// Looks the host up, which may block, and starts to connect. It throws as `client` does.
  asio_client(asio_driver& driver, const url& server, client_options options = {})
      : executor_(driver.get_executor()),
        client_(std::make_shared<client>(driver.get_engine(), server, std::move(options))) {}

  /// Returns the plain client, for `start_call` and the rest. Use it only on the executor's thread.
  [[nodiscard]] client& get_client() const noexcept { return *client_; }
  /// Returns the driver's executor. A handler with no executor of its own runs there.
  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept { return executor_; }

  /// Does `client::call` from any thread, and completes with `(error_code, asio_reply)`.
  ///
  /// Terminal cancellation is `client::cancel`, since a sent call may have run. The code is then
  /// `operation_aborted`; any other is an `errc`, and `asio_reply::failure` has the detail.
  template <class Token>
  auto async_call(message rpc_call, const call_options& options, Token&& token) {
    return boost::asio::async_initiate<Token, void(boost::system::error_code, asio_reply)>(
        [executor = executor_](auto handler, const std::shared_ptr<operation>& call) {
          detail::on_cancellation(handler, executor, [call] { call->cancel(); });
          call->done = detail::complete_later<boost::system::error_code, asio_reply>(
              std::move(handler), executor);
          boost::asio::dispatch(executor, [call] { operation::start(call); });
        },
        token, std::make_shared<operation>(client_, std::move(rpc_call), options));
  }
  /// Sends a call with the default `call_options`, so with a deadline of 60 seconds.
  template <class Token> auto async_call(message rpc_call, Token&& token) {
    return async_call(std::move(rpc_call), {}, std::forward<Token>(token));
  }

private:
  struct operation {
    operation(std::weak_ptr<client> owner, message rpc_call, const call_options& wanted)
        : via(std::move(owner)), body(std::move(rpc_call)), options(wanted),
          results(wanted.results.begin(), wanted.results.end()) {
      options.results = results;
      if (wanted.via != nullptr)
        options.via = &chosen.emplace(*wanted.via);
    }

    static void start(const std::shared_ptr<operation>& self) {
      const auto owner = self->via.lock();
      if (!owner || self->cancelled)
        self->finish({errc::cancelled, "the call was cancelled before it was sent"}, {});
      else
        self->id = owner->call(std::move(self->body), self->options,
                               [self](const error& failure, reply answer) {
                                 self->finish(failure, std::move(answer));
                               });
      self->results.clear(); // Or giving the call up would find that others can see them.
    }

    void cancel() {
      cancelled = true;
      if (const auto owner = via.lock(); owner && id)
        owner->cancel(*id);
    }

    void finish(const error& failure, reply answer) {
      boost::system::error_code code;
      if (failure == errc::cancelled)
        code = boost::asio::error::operation_aborted;
      else if (failure)
        code = failure.code();
      results.clear();
      std::exchange(done, {})(code, asio_reply{std::move(answer), failure});
    }

    std::weak_ptr<client> via;
    message body;
    call_options options;
    std::vector<buffer> results;
    std::optional<connection> chosen;
    std::optional<call_id> id;
    bool cancelled = false;
    callback<boost::system::error_code, asio_reply> done;
  };

  boost::asio::any_io_executor executor_;
  std::shared_ptr<client> client_;
};

/// A `server` whose requests are awaited instead of handled. It is used on the executor's
/// thread alone.
class asio_server {
public:
  /// Starts to listen, and keeps requests until `async_receive` takes them. It throws as `server`
  /// does.
  asio_server(asio_driver& driver, const url& address, server_options options = {})
      : executor_(driver.get_executor()),
        server_(
            driver.get_engine(), address,
            [inbox = inbox_, executor = executor_](request call) {
              boost::asio::dispatch(executor, [inbox, call = std::move(call)]() mutable {
                inbox->requests.push_back(std::move(call));
                inbox->match();
              });
            },
            std::move(options)) {}
  asio_server(const asio_server&) = delete;
  asio_server& operator=(const asio_server&) = delete;
  /// Closes the server, and completes each waiting `async_receive` with `operation_aborted`.
  ~asio_server() {
    while (!inbox_->receivers.empty())
      inbox_->abort(inbox_->receivers.front().first);
  }

  /// Returns the plain server, for `address` and `stop_listening`.
  [[nodiscard]] server& get_server() noexcept { return server_; }
  /// Returns the driver's executor. A handler with no executor of its own runs there.
  [[nodiscard]] boost::asio::any_io_executor get_executor() const noexcept { return executor_; }

  /// Completes with `(error_code, request)`: the next request, or `operation_aborted` after a
  /// cancellation or the server's destruction. Credits bound how many requests wait here.
  template <class Token> auto async_receive(Token&& token) {
    return boost::asio::async_initiate<Token, void(boost::system::error_code, request)>(
        [executor = executor_, inbox = inbox_](auto handler) {
          const std::uint64_t ticket = ++inbox->last_ticket;
          detail::on_cancellation(handler, executor, [weak = std::weak_ptr(inbox), ticket] {
            if (const auto alive = weak.lock())
              alive->abort(ticket);
          });
          inbox->receivers.emplace_back(
              ticket, detail::complete_later<boost::system::error_code, request>(std::move(handler),
                                                                                 executor));
          inbox->match();
        },
        token);
  }

private:
  struct queues {
    std::deque<request> requests;
    std::deque<std::pair<std::uint64_t, callback<boost::system::error_code, request>>> receivers;
    std::uint64_t last_ticket = 0;

    void match() {
      for (; !requests.empty() && !receivers.empty(); requests.pop_front(), receivers.pop_front())
        receivers.front().second({}, std::move(requests.front()));
    }

    void abort(std::uint64_t ticket) {
      for (auto each = receivers.begin(); each != receivers.end(); ++each) {
        if (each->first == ticket) {
          each->second(boost::asio::error::operation_aborted, {});
          receivers.erase(each);
          return;
        }
      }
    }
  };

  boost::asio::any_io_executor executor_;
  std::shared_ptr<queues> inbox_ = std::make_shared<queues>();
  server server_;
};

} // namespace rpcrdma
