// SPDX-License-Identifier: BSD-3-Clause

// A client is a table of calls, and a connector that keeps connections under it.

#include "transport/limits.hpp"
#include "transport/name_lookup.hpp"
#include "transport/rdma_channel.hpp"
#include "transport/route_list.hpp"
#include "transport/tcp/channel.hpp"

#include <rpcrdma/client.hpp>

#include <fmt/format.h>

#include <deque>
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
        retiring_(loop, [this] { retire(); }) {
    validate(options_);
    if (server.scheme != scheme::tcp)
      fabric_ = &fabric::provider_for(loop, server.scheme);
    const std::vector<endpoint> sources = resolve_source(options_.transport.source);
    if (options_.connections != 1 && !sources.empty() && sources.front().port() != 0)
      throw exception(errc::bad_option, "several client_options::connections cannot all have the "
                                        "port in connection_options::source");
    route_list routes(sources);
    if (!routes.replace(server.resolve()))
      throw exception(errc::bad_address,
                      fmt::format("the source address {} is of another IP version than {}",
                                  options_.transport.source, server.host));
    while (slots_.size() < options_.connections)
      slots_.emplace_back(*this, routes);
    if (options_.reconnect_attempts != 0 && has_host_name(server))
      lookup_.emplace(loop, server,
                      [this](const std::vector<endpoint>& found) { on_lookup(found); });
    calls_.emplace(loop, options_.transport, options_.reconnect_attempts, options_.connections);
    loop.add(*this);
  }

  void connect_all() {
    for (slot& each : slots_)
      connect(each);
  }

  call_id submit(message&& call, const call_options& options, reply_handler&& on_reply) {
    if (channel_count_ == options_.connections && !ended_) [[likely]]
      return calls_->submit(std::move(call), options, std::move(on_reply));
    return submit_and_connect(std::move(call), options, std::move(on_reply));
  }

  void cancel(call_id id) {
    if (calls_)
      calls_->cancel(id);
  }

  [[nodiscard]] std::uint32_t next_xid() noexcept { return next_xid_++; }

  [[nodiscard]] rpcrdma::connection connection() const noexcept {
    const auto open = std::ranges::find_if(slots_, &slot::is_open);
    return open != slots_.end() ? open->link->handle() : rpcrdma::connection();
  }

  void destroy() noexcept {
    if (!calls_)
      return;
    event_loop& loop = *loop_;
    shut_down({errc::cancelled, "the client was destroyed"});
    loop.run_pending_tasks();
  }

private:
  /// The place of one connection. Each connects, and backs off, by itself.
  struct slot {
    slot(connector& owner, route_list known)
        : routes(std::move(known)),
          back_off(*owner.loop_, [this, &owner] { owner.start_round(*this); }) {}

    [[nodiscard]] bool is_open() const noexcept { return link && link->is_open(); }
    [[nodiscard]] bool is_idle() const noexcept { return !link && back_off.expiry() == never; }

    std::shared_ptr<channel> link;
    route_list routes;
    std::vector<endpoint> new_addresses; ///< The latest lookup's, until the next round starts.
    bool awaits_lookup = false;
    /// On TCP, Linux's reply cache knows a repeated call only if it comes from the same port.
    std::uint16_t last_port = 0;
    time_point connected_at;
    std::uint32_t attempts = 0; ///< Since the last reply.
    bool has_given_up = false;
    bool was_turned_away = false; ///< Its last connection ended early, and with no reply.
    timer back_off;
  };

  slot& slot_of(const channel& link) noexcept {
    return *std::ranges::find(slots_, &link, [](const slot& each) { return each.link.get(); });
  }

  call_id submit_and_connect(message&& call, const call_options& options,
                             reply_handler&& on_reply) {
    if (!calls_ || self_)
      throw exception(errc::closed, "cannot call: " + ended_.detail());
    const call_id id = calls_->submit(std::move(call), options, std::move(on_reply));
    if (ended_)
      calls_->fail_queued(ended_);
    // With none open, a slot that has had its attempts waits for the others to have theirs.
    // Otherwise there might never be a moment when all have failed.
    const bool any_is_open = std::ranges::any_of(slots_, &slot::is_open);
    if (options_.reconnect_attempts != 0 && (any_is_open || calls_->has_queued()))
      for (slot& each : slots_)
        if (each.is_idle() && (any_is_open || !each.has_given_up))
          reconnect_later(each);
    return id;
  }

  void connect(slot& into) {
    const route_list::route& next = into.routes.current();
    const channel_setup setup{.loop = *loop_,
                              .owner = shared_from_this(),
                              .options = options_.transport,
                              .stall_timeout = callback_stall_timeout,
                              .calls = &*calls_,
                              .rules = {.any_layout = options_.any_layout,
                                        .reserve_credit = options_.reserve_credit,
                                        .on_probation = into.was_turned_away && slots_.size() > 1}};
    const auto hold = [&]<class Channel>(const std::shared_ptr<Channel>& made) -> Channel& {
      into.link = made;
      ++channel_count_;
      return *made;
    };
    if (fabric_ != nullptr)
      hold(std::make_shared<rdma_channel>(setup)).connect(*fabric_, next.peer, next.source);
    else
      hold(std::make_shared<tcp::channel>(setup))
          .connect(next.peer, next.source, {options_.reserved_port, into.last_port});
  }

  /// The back-off has ended, or else the wait for a lookup that followed it.
  void start_round(slot& next) {
    next.awaits_lookup = !next.awaits_lookup && lookup_ &&
                         (lookup_->start() || std::ranges::any_of(slots_, &slot::awaits_lookup));
    if (next.awaits_lookup) {
      next.back_off.set(after(loop_->now(), lookup_patience));
      return;
    }
    next.routes.replace(std::exchange(next.new_addresses, {}));
    connect(next);
  }

  void on_lookup(const std::vector<endpoint>& addresses) {
    for (slot& each : slots_) {
      if (!addresses.empty())
        each.new_addresses = addresses;
      if (each.awaits_lookup)
        each.back_off.set(loop_->now());
    }
  }

  void on_established(channel& opened) override {
    slot& place = slot_of(opened);
    has_connected_ = true;
    place.last_port = opened.info().local.port();
    place.routes.note_success();
    place.connected_at = loop_->now();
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
    slot& place = slot_of(closed);
    place.link.reset();
    --channel_count_;
    if (self_) {
      if (channel_count_ == 0)
        retiring_.schedule();
      return;
    }
    if (!closed.was_established()) {
      if (closed.cause() == errc::timed_out) // The old port may be stuck in a firewall's table.
        place.last_port = 0;
      if (place.routes.advance()) {
        connect(place);
        return;
      }
    } else {
      place.was_turned_away =
          !closed.was_answered() && loop_->now() - place.connected_at < lasting_connection;
      if (!place.was_turned_away)
        place.attempts = 0;
    }

    if (!has_connected_ || place.attempts >= options_.reconnect_attempts)
      give_up(place, closed.cause());
    else if (calls_->has_queued() || options_.on_callback)
      reconnect_later(place);
    if (options_.on_close)
      options_.on_close(closed.was_established() ? closed.handle() : rpcrdma::connection(),
                        closed.cause());
  }

  /// One slot has used up its attempts. The queued calls fail unless another may still take them.
  void give_up(slot& failed, const error& cause) {
    failed.has_given_up = true;
    if (!std::ranges::all_of(slots_, &slot::is_idle))
      return;
    if (options_.reconnect_attempts == 0)
      ended_ = cause;
    calls_->fail_queued(cause);
    for (slot& each : slots_) {
      each.attempts = 0;
      each.has_given_up = false;
    }
  }

  void reconnect_later(slot& next) {
    next.has_given_up = false;
    const std::uint32_t failures = has_connected_ ? next.attempts++ : 0;
    const std::chrono::milliseconds longest = options_.max_reconnect_delay;
    auto wait =
        failures == 0 ? std::chrono::milliseconds(0) : std::min(options_.reconnect_delay, longest);
    for (std::uint32_t step = 1; step < failures && wait.count() != 0 && wait != longest; ++step)
      wait += std::min(wait, longest - wait);
    next.back_off.set(after(loop_->now(), wait));
  }

  void on_engine_shutdown() override { shut_down({errc::closed, "the engine was destroyed"}); }

  void shut_down(const error& cause) {
    if (self_)
      return;
    self_ = shared_from_this();
    ended_ = cause;
    unlink();
    lookup_.reset();
    for (slot& each : slots_) {
      each.back_off.cancel();
      if (each.link)
        each.link->close_now(cause);
    }
    if (channel_count_ == 0)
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
  std::optional<name_lookup> lookup_;  ///< Only for a server that is given by name.

  std::optional<call_table> calls_;
  std::uint32_t next_xid_;
  std::deque<slot> slots_;
  std::uint32_t channel_count_ = 0; ///< The slots that have one, up or not.
  bool has_connected_ = false;
  error ended_; ///< Set once no further connection will be made.

  std::shared_ptr<connector> self_; ///< Set while it shuts down.
  task retiring_;
};

} // namespace detail

client::client(engine& driver, const url& server, client_options options)
    : connector_(std::make_shared<detail::connector>(detail::access::loop(driver), server,
                                                     std::move(options))) {
  connector_->connect_all();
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
