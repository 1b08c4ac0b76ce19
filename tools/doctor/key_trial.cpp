// SPDX-License-Identifier: BSD-3-Clause
// The transport never uses a key after its call, so this drives two queue pairs itself. It makes
// and ends the key by the same functions as a call does. A refusal breaks the connection, so each
// attempt has one of its own.

#include "doctor/key_trial.hpp"

#include "doctor/test_data.hpp"
#include "fabric/interface.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace rpcrdma::doctor {
namespace {

constexpr std::size_t exposed_size = 1000;

/// A queue pair with one piece of pinned memory. It counts what happens to it.
struct bare_end final : fabric::queue_pair_events, fabric::completion {
  std::vector<std::byte> on_prepared() override { return {}; }
  void on_established(std::span<const std::byte> /*private_data*/) override { established = true; }
  void on_receive(std::span<const std::byte> /*bytes*/,
                  std::optional<wire::remote_key> key) override {
    ++received;
    invalidated = key;
  }
  void on_failure(error cause) override { failure = std::move(cause); }
  void on_complete() override { --unfinished; }

  bool established = false;
  unsigned received = 0;
  int unfinished = 0;
  std::optional<wire::remote_key> invalidated; ///< By the last Send that it received.
  error failure;
  buffer memory;
  std::shared_ptr<fabric::pin> pin = fabric::make_pin();
  std::unique_ptr<fabric::queue_pair> pair; ///< It is last, because the memory has to outlive it.
};

class key_attempt {
public:
  key_attempt(loopback& place, bool by_write) : place_(&place), by_write_(by_write) {}

  /// Returns what is wrong with the ended key, or nothing. Throws if it cannot be tried.
  std::string run(const connection_options& options) {
    place_->begin("connecting");
    connect(options);

    // All memory is registered first. mlx5 keeps a cache of keys, and could give a later
    // registration the very key that has to be dead.
    place_->begin(fmt::format("using a key for a {}", verb()));
    pin(peer_, by_write_ ? fabric::use::local : fabric::use::read_sink);
    pin(owner_, by_write_ ? fabric::use::remote_write : fabric::use::remote_read);
    fill(0);
    segment_ = owner_.pair->expose(*owner_.pin);
    tell(owner_, peer_);
    transfer();
    settle([] { return true; });
    tell(peer_, owner_,
         options.remote_invalidation ? std::optional(segment_.handle) : std::nullopt);
    require_intact(sink().memory.bytes(), data_.payload(0, exposed_size), "the transfer");

    place_->begin(fmt::format("ending key {:#010x}", key()));
    revoke(options.remote_invalidation);
    // If the connection had broken by now, that would pass for a refusal.
    tell(owner_, peer_);

    place_->begin("trying ended keys");
    return try_ended_key();
  }

  [[nodiscard]] std::uint32_t key() const { return static_cast<std::uint32_t>(segment_.handle); }

private:
  [[nodiscard]] const char* verb() const noexcept { return by_write_ ? "Write" : "Read"; }
  [[nodiscard]] bare_end& source() noexcept { return by_write_ ? peer_ : owner_; }
  [[nodiscard]] bare_end& sink() noexcept { return by_write_ ? owner_ : peer_; }

  [[nodiscard]] error failure() const {
    error cause = peer_.failure;
    keep_cause(cause, owner_.failure);
    return cause;
  }

  /// Waits for `done`, and for all posted work. Throws if the connection breaks.
  void settle(const std::function<bool()>& done) {
    place_->wait(
        [&] { return failure() || (done() && owner_.unfinished == 0 && peer_.unfinished == 0); });
    if (failure())
      throw exception(failure());
  }

  void connect(const connection_options& options) {
    fabric::event_loop& loop = fabric::loop_of(place_->engine());
    fabric::provider& provider = fabric::provider_for(loop, place_->address().scheme);
    fabric::queue_pair_options wanted{.send_size = 1024,
                                      .receive_size = 1024,
                                      .receives = 8,
                                      .sends = 8,
                                      .registration = options.registration,
                                      .crc = options.crc,
                                      .tos = options.tos};
    std::unique_ptr<fabric::connect_request> arrival;
    url address = place_->address();
    const auto listener = provider.listen(address.resolve().front(), {place_->limit(), options.tos},
                                          [&](std::unique_ptr<fabric::connect_request> request) {
                                            if (place_->admits(request->peer()))
                                              arrival = std::move(request);
                                          });
    address.port = listener->local().port();
    fabric::queue_pair_options exposing = wanted;
    exposing.exposes = true;
    exposing.source = place_->expect_connection();
    owner_.pair = provider.connect(address.resolve().front(), exposing, owner_);
    settle([&] { return arrival != nullptr; });
    peer_.pair = arrival->accept(loop, wanted, peer_);
    settle([this] { return owner_.established && peer_.established; });
  }

  void pin(bare_end& end, fabric::use purpose) {
    end.memory = place_->context().allocate(exposed_size);
    if (const error refusal = end.pair->pin_memory(end.memory, purpose, *end.pin))
      throw exception(refusal);
  }

  /// Gives the source the payload with this number, and the sink the next one.
  void fill(std::uint32_t number) {
    std::ranges::copy(data_.payload(number, exposed_size), source().memory.data());
    std::ranges::copy(data_.payload(number + 1, exposed_size), sink().memory.data());
  }

  static void post_send(bare_end& from, std::optional<wire::remote_key> invalidate = {}) {
    ++from.unfinished;
    wire::store32(from.pair->send(4, invalidate, &from), 0);
  }

  void tell(bare_end& from, const bare_end& to, std::optional<wire::remote_key> invalidate = {}) {
    post_send(from, invalidate);
    settle([&to, before = to.received] { return to.received != before; });
  }

  void transfer() {
    ++peer_.unfinished;
    if (by_write_)
      peer_.pair->write(*peer_.pin, 0, segment_, &peer_);
    else
      peer_.pair->read(*peer_.pin, 0, segment_, &peer_);
  }

  void revoke(bool remotely) {
    // Going on would invalidate the key a second time, which crashes a kernel with rxe.
    if (remotely && owner_.invalidated != segment_.handle)
      throw exception(errc::fabric_failure,
                      "the Send with Invalidate arrived, but the device did not report the key");
    if (!owner_.pair->revoke(*owner_.pin, segment_.handle, owner_))
      ++owner_.unfinished;
    settle([] { return true; });
  }

  // On iWARP a Write completes before the peer has seen it. But a Send that follows it arrives only
  // if the Write was let through.
  std::string try_ended_key() {
    fill(2);
    transfer();
    if (by_write_)
      post_send(peer_);
    const auto let_through = [this, before = owner_.received] {
      return by_write_ ? owner_.received != before : peer_.unfinished == 0;
    };
    place_->wait([&] { return failure() || let_through(); });
    const bool refused = !let_through();

    // Nothing can land after this.
    peer_.pair.reset();
    owner_.pair.reset();
    if (!std::ranges::equal(sink().memory.bytes(), data_.payload(3, exposed_size)))
      return fmt::format("key {:#010x} is still alive: the peer {} the memory", key(),
                         by_write_ ? "changed" : "read");
    if (!refused)
      return fmt::format("a {} with key {:#010x} moved nothing, but was not refused", verb(),
                         key());
    if (failure() == errc::device_removed)
      throw exception(failure());
    return {};
  }

  loopback* place_;
  bool by_write_;
  test_data data_{exposed_size};
  wire::segment segment_{};
  bare_end owner_; ///< It exposes memory, as a client does.
  bare_end peer_;
};

} // namespace

std::string try_dead_keys(loopback& place, const connection_options& options) {
  key_attempt written(place, true);
  key_attempt read(place, false);
  std::vector<std::string> faults{written.run(options), read.run(options)};
  std::erase(faults, "");
  if (!faults.empty())
    throw exception(errc::access_violation, fmt::format("{}", fmt::join(faults, "; ")));
  return fmt::format("a Write with the ended key {:#010x} and a Read with {:#010x} were refused, "
                     "and moved nothing",
                     written.key(), read.key());
}

} // namespace rpcrdma::doctor
