// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Looks a host's name up without blocking the engine. getaddrinfo can only block, so each lookup
// has a thread, which is the only kind that the library starts.
//
// A lookup cannot be interrupted, so nothing waits for that thread. It shares one job with its
// `name_lookup`, touches nothing else, and hands the job back through the engine's mailbox. If
// either of those has gone by then, the answer is dropped.

#include "engine/event_loop.hpp"

#include <rpcrdma/address.hpp>

#include <memory>
#include <vector>

namespace rpcrdma::detail {

/// Whether the host is a name, and not an address that could never change.
[[nodiscard]] bool has_host_name(const url& address) noexcept;

/// It belongs to the engine's thread, and is destroyed before the engine.
class name_lookup {
public:
  /// Gets the addresses. After a failure, which is logged, there are none.
  using answer_handler = callback<std::vector<endpoint>>;

  name_lookup(event_loop& loop, url server, answer_handler on_answer);
  name_lookup(const name_lookup&) = delete;
  name_lookup& operator=(const name_lookup&) = delete;
  /// Does not wait. The handler will not run.
  ~name_lookup();

  /// False if an earlier lookup is still under way, or if no thread can be started.
  [[nodiscard]] bool start();

private:
  class job;

  void finish(job& done);
  void log_failure(std::string_view cause) const;

  event_loop* loop_;
  url server_;
  answer_handler on_answer_;
  std::shared_ptr<job> job_; ///< Null between lookups.
};

} // namespace rpcrdma::detail
