// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/call_budget.hpp"

#include <utility>

namespace rpcrdma::gateway {

call_budget::lease call_budget::take(std::size_t bytes, callback<lease> later) {
  const std::scoped_lock lock(mutex_);
  if (!waiters_.empty() || !fits(bytes)) {
    waiters_.push_back({bytes, std::move(later)});
    return {};
  }
  used_ += bytes;
  return {this, {bytes}};
}

void call_budget::abandon() {
  const std::scoped_lock lock(mutex_);
  waiters_.clear();
}

void call_budget::release(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  used_ -= bytes;
  while (!waiters_.empty() && fits(waiters_.front().bytes)) {
    waiter next = std::move(waiters_.front());
    waiters_.pop_front();
    used_ += next.bytes;
    lock.unlock(); // The waiter may give the lease straight back.
    next.grant(lease(this, {next.bytes}));
    lock.lock();
  }
}

} // namespace rpcrdma::gateway
