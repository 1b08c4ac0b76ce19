// SPDX-License-Identifier: BSD-3-Clause

// A client is a table of calls, and a connector that keeps a connection under it.

#include "transport/limits.hpp"
#include "transport/name_lookup.hpp"
#include "transport/rdma_channel.hpp"
#include "transport/route_list.hpp"
#include "transport/tcp/channel.hpp"

#include <rpcrdma/client.hpp>

#include <fmt/format.h>

#include <random>

namespace rpcrdma {
namespace detail {
namespace {

/// A connection that lasted this long was a success, even if it carried no reply.
constexpr std::chrono::seconds lasting_connection{10};
constexpr std::chrono::seconds callback_stall_timeout{30};
/// How long reconnecting waits for a lookup before it tries the addresses that it knows. With no
/// wait, a server that has moved would cost a whole `connect_timeout` at its old address.
constexpr std::chrono::milliseconds lookup_patience{250};

[[gnu::noinline]] message start_with_credential(const wire::call_header& header) {
  return message(header);
}

} // namespace

class connector final : public std::enable_shared_from_this<connector>,
                        public channel_owner,
                        private shutdown_hook {
public:
  connector(event_loop& loop, const url& server, client_options options)
      : loop_(&loop), options_(std::move(options)), next_xid_(std::random_device()()),
        back_off_(loop, [this] { start_round(); }), retiring_(loop, [this] { retire(); }) {
    validate(options_);
    if (server.scheme != scheme::tcp)
      fabric_ = &fabric::provider_for(loop, server.scheme);
    routes_ = route_list(resolve_source(options_.transport.source));
    if (!routes_.replace(server.resolve()))
      throw exception(errc::bad_address,
                      fmt::format("the source address {} is of another IP version than {}",
                                  options_.transport.source, server.host));
    if (options_.reconnect_attempts != 0 && has_host_name(server))
      lookup_.emplace(loop, server,
                      [this](std::vector<endpoint> found) { on_lookup(std::move(found)); });
    calls_.emplace(loop, options_.transport, options_.reconnect_attempts);
    loop.add(*this);
  }

  void connect() {
    const route_list::route& next = routes_.current();
    const channel_setup setup{
        *loop_,
        shared_from_this(),
        options_.transport,
        callback_stall_timeout,
        &*calls_,
        {.any_layout = options_.any_layout, .reserve_credit = options_.reserve_credit}};
    if (fabric_ != nullptr) {
      const auto made = std::make_shared<rdma_channel>(setup);
      channel_ = made;
      made->connect(*fabric_, next.peer, next.source);
    } else {
      const auto made = std::make_shared<tcp::channel>(setup);
      channel_ = made;
      made->connect(next.peer, next.source, {options_.reserved_port, last_port_});
    }
  }

  call_id submit(message&& call, const call_options& options, reply_handler&& on_reply) {
    if (channel_ && !ended_) [[likely]]
      return calls_->submit(std::move(call), options, std::move(on_reply));
    return submit_unconnected(std::move(call), options, std::move(on_reply));
  }

  [[gnu::noinline]] call_id submit_unconnected(message&& call, const call_options& options,
                                               reply_handler&& on_reply) {
    if (!calls_ || self_)
      throw exception(errc::closed, "cannot call: " + ended_.detail());
    const call_id id = calls_->submit(std::move(call), options, std::move(on_reply));
    if (ended_)
      calls_->fail_queued(ended_);
    else if (back_off_.expiry() == never && calls_->has_queued())
      reconnect_later();
    return id;
  }

  void cancel(call_id id) {
    if (calls_)
      calls_->cancel(id);
  }

  [[nodiscard]] std::uint32_t next_xid() noexcept { return next_xid_++; }

  [[nodiscard]] rpcrdma::connection connection() const noexcept {
    return channel_ && channel_->is_open() ? channel_->handle() : rpcrdma::connection();
  }

  void destroy() noexcept {
    if (!calls_)
      return;
    event_loop& loop = *loop_;
    shut_down({errc::cancelled, "the client was destroyed"});
    loop.run_pending_tasks();
  }

private:
  /// The back-off has ended, or else the wait for a lookup that followed it.
  void start_round() {
    awaits_lookup_ = !awaits_lookup_ && lookup_ && lookup_->start();
    if (awaits_lookup_) {
      back_off_.set(after(loop_->now(), lookup_patience));
      return;
    }
    routes_.replace(std::exchange(new_addresses_, {}));
    connect();
  }

  void on_lookup(std::vector<endpoint> addresses) {
    if (!addresses.empty())
      new_addresses_ = std::move(addresses);
    if (awaits_lookup_)
      back_off_.set(loop_->now());
  }

  void on_established(channel& opened) override {
    has_connected_ = true;
    last_port_ = opened.info().local.port();
    routes_.note_success();
    connected_at_ = loop_->now();
    if (options_.on_connect)
      loop_->guard([&] { options_.on_connect(opened.handle()); });
  }

  void on_request(request call) override {
    if (options_.on_callback)
      options_.on_callback(std::move(call));
    else
      call.reply(call.start_reply(wire::accept_status::program_unavailable));
  }

  void on_closed(channel& closed) override {
    channel_.reset();
    if (self_) {
      retiring_.schedule();
      return;
    }
    if (!closed.was_established()) {
      if (closed.cause() == errc::timed_out) // The old port may be stuck in a firewall's table.
        last_port_ = 0;
      if (routes_.advance()) {
        connect();
        return;
      }
    } else if (closed.was_answered() || loop_->now() - connected_at_ >= lasting_connection) {
      attempts_ = 0;
    }

    if (options_.reconnect_attempts == 0)
      ended_ = closed.cause();
    if (!has_connected_ || attempts_ >= options_.reconnect_attempts) {
      calls_->fail_queued(closed.cause());
      attempts_ = 0;
    } else if (calls_->has_queued() || options_.on_callback) {
      reconnect_later();
    }
    if (options_.on_close)
      options_.on_close(closed.was_established() ? closed.handle() : rpcrdma::connection(),
                        closed.cause());
  }

  void reconnect_later() {
    const std::uint32_t failures = has_connected_ ? attempts_++ : 0;
    const std::chrono::milliseconds longest = options_.max_reconnect_delay;
    auto wait =
        failures == 0 ? std::chrono::milliseconds(0) : std::min(options_.reconnect_delay, longest);
    for (std::uint32_t step = 1; step < failures && wait.count() != 0 && wait != longest; ++step)
      wait += std::min(wait, longest - wait);
    back_off_.set(after(loop_->now(), wait));
  }

  void on_engine_shutdown() override { shut_down({errc::closed, "the engine was destroyed"}); }

  void shut_down(const error& cause) {
    if (self_)
      return;
    self_ = shared_from_this();
    ended_ = cause;
    unlink();
    back_off_.cancel();
    lookup_.reset();
    if (channel_)
      channel_->close_now(cause);
    else
      retiring_.schedule();
  }

  /// Drops every tie to the engine.
  void retire() {
    const std::shared_ptr<connector> keep = self_;
    calls_->fail_queued(ended_);
    calls_->run_due_handlers();
    calls_.reset();
    self_.reset();
  }

  event_loop* loop_;
  client_options options_;
  fabric::provider* fabric_ = nullptr; ///< Null on TCP.
  route_list routes_;
  std::optional<name_lookup> lookup_;   ///< Only for a server that is given by name.
  std::vector<endpoint> new_addresses_; ///< The latest answer, until the next round starts.
  bool awaits_lookup_ = false;

  std::optional<call_table> calls_;
  std::uint32_t next_xid_;
  std::shared_ptr<channel> channel_;
  /// On TCP, Linux's reply cache knows a repeated call only if it comes from the same port.
  std::uint16_t last_port_ = 0;
  bool has_connected_ = false;
  time_point connected_at_;
  std::uint32_t attempts_ = 0; ///< Since the last reply.
  error ended_;                ///< Set once no further connection will be made.

  std::shared_ptr<connector> self_; ///< Set while it shuts down.
  timer back_off_;
  task retiring_;
};

} // namespace detail

client::client(engine& driver, const url& server, client_options options)
    : connector_(std::make_shared<detail::connector>(detail::access::loop(driver), server,
                                                     std::move(options))) {
  connector_->connect();
}

client::~client() { connector_->destroy(); }

[[gnu::flatten]] message client::start_call(std::uint32_t program, std::uint32_t version,
                                            std::uint32_t procedure, wire::auth credential) {
  const std::uint32_t xid = connector_->next_xid();
  if (credential.flavor == wire::auth_flavor::none && credential.body.empty())
    return message(wire::call_header{xid, program, version, procedure}); // Of a constant size.
  return detail::start_with_credential({xid, program, version, procedure, credential});
}

call_id client::call(message rpc_call, const call_options& options, reply_handler on_reply) {
  return connector_->submit(std::move(rpc_call), options, std::move(on_reply));
}

call_id client::call(message rpc_call, reply_handler on_reply) {
  return call(std::move(rpc_call), {}, std::move(on_reply));
}

void client::cancel(call_id id) { connector_->cancel(id); }

connection client::connection() const noexcept { return connector_->connection(); }

} // namespace rpcrdma
