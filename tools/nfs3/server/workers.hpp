// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/request.hpp>

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace nfs3 {

/// The threads that run calls. A call that finds them all busy gets a new one, so that it does not
/// wait behind calls which wait for the disk, or for one file's lock.
class workers {
public:
  static constexpr std::size_t max_threads = 1024;

  explicit workers(rpcrdma::request_handler run);
  workers(const workers&) = delete;
  workers& operator=(const workers&) = delete;
  /// Finishes the calls that have been posted.
  ~workers();

  /// A new thread inherits the identity of this one, so only the engines' threads call it.
  void post(rpcrdma::request call);

private:
  void work();

  rpcrdma::request_handler run_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<rpcrdma::request> queue_;
  std::size_t busy_ = 0;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

} // namespace nfs3
