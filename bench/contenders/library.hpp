// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// This library as a contender, on its public API alone.

#include "contenders/contenders.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

namespace rpcrdma::bench {

requester_factory library_requesters(const setup& client);

/// Drives the engine until the reply has come. Throws unless the call succeeded.
reply call_and_wait(engine& driver, client& through, message call);

class library_service final : public service {
public:
  /// These run on the engines' threads.
  struct hooks {
    request_handler on_other_program;
    std::function<void(const connection&, const error&)> on_close;
  };

  explicit library_service(const setup& server, hooks extra = {});
  ~library_service() override;

  [[nodiscard]] std::uint16_t port() const override { return port_; }
  [[nodiscard]] std::vector<counter> counters() const { return context_.counters(); }
  /// While quiet, the engines sleep even if told to spin, and so leave their CPUs to others.
  void set_quiet(bool quiet);

private:
  void drive(engine& driver, const std::stop_token& stop) const;
  void answer(request call) const;
  [[nodiscard]] nfs_status judge(const order& call, reader payload) const;

  hooks hooks_;
  file_image file_;
  context context_;
  buffer registered_file_;
  std::vector<std::unique_ptr<engine>> engines_;
  std::size_t next_engine_ = 0;
  std::optional<server> server_;
  std::uint16_t port_ = 0;
  std::atomic<bool> quiet_{false};
  std::vector<std::jthread> threads_;
};

} // namespace rpcrdma::bench
