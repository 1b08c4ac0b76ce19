// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/workers.hpp"

#include "common/console.hpp"

#include <system_error>
#include <utility>

namespace nfs3 {

workers::workers(rpcrdma::request_handler run) : run_(std::move(run)) {
  threads_.emplace_back([this] { work(); });
}

workers::~workers() {
  const std::scoped_lock held(mutex_);
  closing_ = true;
  posted_.notify_all();
}

void workers::post(rpcrdma::request call) {
  std::unique_lock held(mutex_);
  queue_.push_back(std::move(call));
  try {
    if (busy_ + queue_.size() > threads_.size() && threads_.size() < max_threads)
      threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    // The system allows no more threads, so the call waits for one of those that there are.
  }
  held.unlock();
  posted_.notify_one();
}

void workers::work() {
  for (std::unique_lock held(mutex_);; --busy_) {
    posted_.wait(held, [this] { return closing_ || !queue_.empty(); });
    if (queue_.empty())
      return;
    rpcrdma::request call = std::move(queue_.front());
    queue_.pop_front();
    ++busy_;
    held.unlock();
    try {
      run_(std::move(call));
    } catch (const std::exception& thrown) {
      rpcrdma::cli::say_limited(thrown.what()); // The connection closes, and the client repeats.
    }
    held.lock();
  }
}

} // namespace nfs3
