// SPDX-License-Identifier: BSD-3-Clause
#include "load/driver.hpp"

#include "common/engine_group.hpp"
#include "load/host.hpp"
#include "load/latencies.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <barrier>
#include <cmath>
#include <deque>
#include <exception>
#include <limits>
#include <stdexcept>
#include <thread>

namespace rpcrdma::bench {
namespace {

using stopwatch = std::chrono::steady_clock;
using interval = std::chrono::duration<double>;

stopwatch::time_point later(stopwatch::time_point start, interval wait) {
  return start + std::chrono::duration_cast<stopwatch::duration>(wait);
}

/// The distance between the payloads of neighbouring slots. Unchecked WRITEs all send the same
/// bytes, as READs do, so that a sender's share of the cache does not depend on its depth.
std::size_t stride_of(const workload& load) {
  const bool shared = load.op == operation::write && !load.check;
  return shared || load.size == 0 ? 0 : ((load.size - 1) | 63U) + 1;
}

/// Paces one thread's calls, and times them.
class paced_lane final : public lane {
public:
  /// `phase` is the part of an interval by which a fixed rate's first call is put off. Payloads
  /// are checked against `file`, unless that is null.
  paced_lane(const workload& share, double phase, const file_image* file)
      : file_(file), phase_(phase), stride_(stride_of(share)),
        memory_(std::max(share.size, stride_ * share.connections * share.depth)),
        slots_(std::size_t{share.connections} * share.depth) {
    load = share;
    slots = slots_;
    for (unsigned place = 0; slot & each : slots_) {
      each.connection = place / load.depth;
      each.index = place % load.depth;
      each.call = {load.op, static_cast<std::uint32_t>(load.size), 0, load.check};
      each.payload = memory_.bytes().subspan(stride_ * place++, load.size);
    }
  }

  /// Starts calls for `length`, and waits for the last of them.
  void run(requester& through, stopwatch::time_point start, interval length) {
    requester_ = &through;
    deadline_ = later(start, length);
    times = {};
    if (load.rate > 0)
      run_at_rate(start, length);
    else
      for (slot& each : slots_)
        issue(each, stopwatch::now());
    while (in_flight_ != 0)
      through.progress(requester::no_limit);
    finished = stopwatch::now();
  }

  void complete(slot& done) override {
    const auto now = stopwatch::now();
    times.record(now - done.due);
    --in_flight_;
    if (file_ != nullptr && load.op == operation::read && !file_->matches(done.call, done.payload))
      throw std::runtime_error("a payload reached the client damaged");
    if (load.rate > 0)
      free_.push_back(&done);
    else if (now < deadline_)
      issue(done, now);
  }

  latencies times;
  stopwatch::time_point finished;
  double not_sent = 0;

private:
  void issue(slot& next, stopwatch::time_point due) {
    next.due = due;
    if (file_ != nullptr) {
      next.call.offset = (++checked_ * 4099) % file_image::max_offset;
      if (load.op == operation::write)
        std::ranges::copy(file_->range(next.call), next.payload.begin());
    }
    ++in_flight_;
    requester_->issue(next);
  }

  /// A call's latency counts from when it was due, so waiting for a free slot is part of it.
  void run_at_rate(stopwatch::time_point start, interval length) {
    free_.clear();
    for (unsigned index = 0; index < load.depth; ++index)
      for (unsigned connection = 0; connection < load.connections; ++connection)
        free_.push_back(&slots_of(connection)[index]);

    const auto give_up = later(deadline_, length);
    not_sent = std::ceil(std::max(0.0, (length.count() * load.rate) - phase_));
    double sent = 0;
    for (auto now = start; not_sent > 0 && now < give_up; now = stopwatch::now()) {
      const auto due = later(start, interval((sent + phase_) / load.rate));
      if (free_.empty()) {
        requester_->progress(requester::no_limit);
      } else if (now < due) {
        requester_->progress(due - now);
      } else {
        issue(*free_.front(), due);
        free_.pop_front();
        ++sent;
        --not_sent;
      }
    }
  }

  const file_image* file_;
  double phase_;
  std::size_t stride_;
  page_block memory_;
  std::vector<slot> slots_;
  std::deque<slot*> free_;
  requester* requester_ = nullptr;
  stopwatch::time_point deadline_;
  std::size_t in_flight_ = 0;
  std::uint32_t checked_ = 0;
};

/// The threads of one round, and the caller's, meet four times: connected, warm, go, and done. A
/// fifth meeting keeps the cost of disconnecting out of the CPU clocks.
class round_run {
public:
  round_run(const round_plan& plan, const requester_factory& connect)
      : plan_(&plan), connect_(&connect), file_(plan.load.check ? plan.load.size : 0),
        outcomes_(std::min(plan.threads, plan.load.connections)),
        meeting_(std::ssize(outcomes_) + 1) {}

  round_result run() {
    std::vector<std::jthread> threads;
    try {
      while (threads.size() < outcomes_.size())
        threads.emplace_back([this, number = threads.size()] { work(unsigned(number)); });
      conduct();
    } catch (...) {
      for (std::size_t absent = threads.size(); absent <= outcomes_.size(); ++absent)
        meeting_.arrive_and_drop();
      threads.clear();
      rethrow_failure();
      throw;
    }
    threads.clear();
    rethrow_failure();
    return {summarise(), outcomes_.front().negotiated, outcomes_.front().device};
  }

private:
  struct outcome {
    latencies times;
    stopwatch::time_point finished;
    double not_sent = 0;
    std::string negotiated;
    std::string device;
    std::exception_ptr failure;
  };

  void conduct() {
    const auto server_cpu = [this] {
      return plan_->server_cpu ? interval(plan_->server_cpu())
                               : interval(std::numeric_limits<double>::quiet_NaN());
    };
    meeting_.arrive_and_wait();
    meeting_.arrive_and_wait();
    const wait_counts before = plan_->waits();
    server_cpu_ = -server_cpu();
    client_cpu_ = -process_cpu_time();
    start_ = stopwatch::now();
    meeting_.arrive_and_wait();
    meeting_.arrive_and_wait();
    client_cpu_ += process_cpu_time();
    server_cpu_ += server_cpu();
    const wait_counts after = plan_->waits();
    waits_ = {after.for_credit - before.for_credit, after.for_slot - before.for_slot,
              after.for_memory - before.for_memory};
    meeting_.arrive_and_wait();
  }

  void work(unsigned number) noexcept {
    outcome& result = outcomes_[number];
    try {
      cli::pin_thread(plan_->cpus, number);
      prctl(PR_SET_TIMERSLACK, 1); // The default would make every paced call up to 50 us late.
      paced_lane pacer(share(number), double(number) / double(outcomes_.size()),
                       plan_->load.check && !plan_->requester_checks ? &file_ : nullptr);
      pacer.number = number;
      const auto through = (*connect_)(pacer);
      result.negotiated = through->describe();
      result.device = through->device();
      meeting_.arrive_and_wait();
      pacer.run(*through, stopwatch::now(), plan_->warm_up);
      meeting_.arrive_and_wait();
      meeting_.arrive_and_wait();
      pacer.run(*through, start_, plan_->length);
      result.times.merge(pacer.times);
      result.finished = pacer.finished;
      result.not_sent = pacer.not_sent;
      meeting_.arrive_and_wait();
      meeting_.arrive_and_wait();
      through->end_round();
    } catch (...) {
      result.failure = std::current_exception();
      meeting_.arrive_and_drop();
    }
  }

  [[nodiscard]] workload share(unsigned number) const {
    const auto part = [number, threads = unsigned(outcomes_.size())](unsigned total) {
      return (total + threads - 1 - number) / threads;
    };
    workload load = plan_->load;
    load.connections = part(load.connections);
    load.idle = part(load.idle);
    load.rate *= double(load.connections) / plan_->load.connections;
    return load;
  }

  void rethrow_failure() const {
    for (const outcome& each : outcomes_)
      if (each.failure)
        std::rethrow_exception(each.failure);
  }

  [[nodiscard]] figures summarise() const {
    figures sum;
    latencies times;
    interval elapsed = plan_->length;
    for (const outcome& each : outcomes_) {
      times.merge(each.times);
      elapsed = std::max<interval>(elapsed, each.finished - start_);
      sum.calls_not_sent += each.not_sent;
    }
    sum.credit_waits = waits_.for_credit;
    sum.slot_waits = waits_.for_slot;
    sum.memory_waits = waits_.for_memory;
    sum.calls = double(times.count());
    if (plan_->load.rate > 0) // The last call's interval may reach beyond the round.
      elapsed = std::max(elapsed, interval(sum.calls / plan_->load.rate));
    sum.seconds = elapsed.count();
    sum.calls_per_second = sum.calls / sum.seconds;
    sum.bytes_per_second = sum.calls_per_second * double(plan_->load.size);
    sum.p50_us = times.quantile_us(0.5);
    sum.p99_us = times.quantile_us(0.99);
    sum.p999_us = times.quantile_us(0.999);
    sum.max_us = times.max_us();
    sum.client_cpu_us_per_call = client_cpu_.count() * 1e6 / sum.calls;
    sum.server_cpu_us_per_call = server_cpu_.count() * 1e6 / sum.calls;
    const double gibibytes = plan_->load.size == 0 ? std::numeric_limits<double>::quiet_NaN()
                                                   : sum.calls * double(plan_->load.size) / 0x1p30;
    sum.client_cpu_s_per_gib = client_cpu_.count() / gibibytes;
    sum.server_cpu_s_per_gib = server_cpu_.count() / gibibytes;
    return sum;
  }

  const round_plan* plan_;
  const requester_factory* connect_;
  file_image file_;
  std::vector<outcome> outcomes_;
  std::barrier<> meeting_;
  stopwatch::time_point start_;
  interval client_cpu_{};
  interval server_cpu_{};
  wait_counts waits_;
};

} // namespace

round_result run_round(const round_plan& plan, const requester_factory& connect) {
  return round_run(plan, connect).run();
}

} // namespace rpcrdma::bench
