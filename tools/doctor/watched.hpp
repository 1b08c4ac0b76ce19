// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Work on a thread that can be left behind. Some steps can block for minutes whatever their time
// limit: a name lookup, siw's TCP handshake inside rdma_connect, and any call to firmware that has
// stopped.

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace rpcrdma::doctor {

/// What such work has found so far.
template <class State> class watched {
public:
  struct outcome {
    State state;
    /// The work is still blocked, so the process has to end without running destructors.
    bool abandoned = false;
  };

  /// Runs `work` until it ends, or until it has made no `update` for a little over `limit`. It may
  /// outlive this call, so it has to own all that it uses. What it throws comes out here.
  static outcome run(State initial, std::chrono::milliseconds limit,
                     std::function<void(watched&)> work) {
    const auto shared = std::make_shared<watched>();
    shared->state_ = std::move(initial);
    std::thread worker([shared, work = std::move(work)] { shared->carry_out(work); });
    outcome result = shared->wait(limit + grace);
    if (result.abandoned) {
      worker.detach();
      return result;
    }
    worker.join();
    if (shared->thrown_)
      std::rethrow_exception(shared->thrown_);
    return result;
  }

  /// `change` must not block.
  void update(const std::function<void(State&)>& change) {
    const std::scoped_lock lock(mutex_);
    change(state_);
    ++changes_;
    changed_.notify_all();
  }

private:
  /// Lets the work's own time-out, which says more, come first.
  static constexpr std::chrono::seconds grace{1};

  void carry_out(const std::function<void(watched&)>& work) {
    try {
      work(*this);
    } catch (...) {
      thrown_ = std::current_exception();
    }
    update([this](State&) { finished_ = true; });
  }

  outcome wait(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    for (bool moving = true; moving && !finished_;)
      moving =
          changed_.wait_for(lock, patience, [this, seen = changes_] { return changes_ != seen; });
    return {state_, !finished_};
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  std::exception_ptr thrown_;
  unsigned changes_ = 0;
  bool finished_ = false;
};

} // namespace rpcrdma::doctor
