// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// `fabric::queue_pair` on a reliable-connected queue pair. Its work is in five files:
//
//   driver.cpp       its life, from the route to the fence
//   mode_choice.cpp  whether it uses windows, and the trial that decides it
//   data_path.cpp    what happens for each message
//   probes.cpp       what it sends to a peer that is silent
//   failures.cpp     how it breaks, and how it names the cause

#include "fabric/rc/connection_queues.hpp"

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace rpcrdma::fabric::rc {

class driver final : public queue_pair,
                     private link_events,
                     private completion_sink,
                     private completion {
public:
  driver(event_loop& loop, std::unique_ptr<link> below, const queue_pair_options& options,
         queue_pair_events& events);
  ~driver() override;

  error pin_memory(const buffer& memory, use purpose, pin& out) override;
  wire::segment expose(pin& memory) override;
  bool revoke(pin& memory, wire::remote_key key, completion& done) override;
  std::byte* send(std::size_t size, std::optional<wire::remote_key> invalidate,
                  completion* done) override;
  void write(const pin& source, std::size_t offset, wire::segment remote,
             completion* done) override;
  void read(const pin& sink, std::size_t offset, wire::segment remote, completion* done) override;
  bool disconnect(completion& done) override;

private:
  enum class phase : std::uint8_t {
    connecting, ///< Completions are held back: they can overtake the connection's own events.
    open,
    breaking, ///< Nothing is posted. What completed before the break is still passed on.
    closed,   ///< Completions are only counted.
  };

  void on_routed() override;
  void on_connected(std::span<const std::byte> private_data) override;
  void on_broken(error cause) override { fail(std::move(cause)); }
  void on_completion(const ibv_wc& entry) override;
  void on_device_event(ibv_event_type type) override;
  void on_queue_failure(const error& cause) override;
  void on_complete() override; ///< The trial of windows has passed.

  [[nodiscard]] device& hardware() const noexcept { return on_device_->group->device(); }
  void prepare();
  void establish();
  [[nodiscard]] bool start_over();
  void start_draining() noexcept;
  void drain_now() noexcept;
  [[nodiscard]] bool is_drained() const noexcept;
  void stop_draining();

  [[nodiscard]] registration choose_mode(device& chosen) const;
  [[nodiscard]] bool needs_trial() const noexcept;
  void start_trial();
  void check_trial_call(int failure);
  void on_trial_completion(const ibv_wc& entry);
  void fail_trial(const error& cause);
  void distrust_windows(const error& cause);
  void explain_region(device& chosen, log_level level, std::string_view why) const;

  void start_probes();
  void send_empty_write();
  void check_peer();
  [[nodiscard]] std::uint32_t count_signs_of_life() const noexcept {
    return arrivals_ + on_device_->sends.progress();
  }

  void fail(error cause);
  [[gnu::noinline]] void fail_call(std::string_view action, int number);
  [[gnu::noinline]] void fail_overrun();
  [[gnu::noinline]] void fail_invalidation(std::uint32_t key);
  void fail_request(const ibv_wc& entry);
  [[nodiscard]] error explain(const ibv_wc& entry) const;
  void report_failure();

  void flush();
  void queue_invalidations();
  void on_other_completion(const ibv_wc& entry);
  void hold_back(const ibv_wc& entry);
  void deliver(const ibv_wc& entry);
  [[nodiscard]] bool is_overrun() noexcept;
  [[nodiscard]] std::optional<wire::remote_key> take_invalidation(const ibv_wc& entry);
  void discard(const ibv_wc& entry) noexcept;
  std::byte* refuse_send(std::size_t size);
  void transfer(ibv_wr_opcode opcode, const pin& local, std::size_t offset, wire::segment remote,
                completion* done);

  event_loop* loop_;
  queue_pair_events* events_;
  queue_pair_options options_;
  std::unique_ptr<link> link_;
  std::optional<connection_queues> on_device_;
  unsigned invalidation_flags_ = 0;

  phase phase_ = phase::connecting;
  bool established_ = false;
  bool request_failed_ = false;
  bool device_failed_ = false;
  error cause_;
  enum class trial : std::uint8_t { none, running, failed };
  trial trial_ = trial::none;
  std::vector<std::byte> peer_private_data_;
  std::vector<ibv_wc> held_back_;
  std::vector<std::byte> ignored_send_;

  detail::task start_;
  detail::task flush_;
  detail::task report_;

  std::uint32_t arrivals_ = 0;
  std::uint32_t reading_ = 0; ///< The completion queue's, at the last arrival.
  std::uint32_t arrivals_in_reading_ = 0;
  std::chrono::milliseconds empty_write_delay_{10};
  detail::timer empty_write_timer_;
  std::uint32_t signs_of_life_ = 0; ///< As the last check of the peer counted them.
  bool probing_ = false;
  detail::timer peer_timer_;

  std::optional<detail::time_point> drain_until_; ///< Set once it has begun to drain.
  completion* drain_waiter_ = nullptr;
  detail::timer drain_timer_;
};

} // namespace rpcrdma::fabric::rc
