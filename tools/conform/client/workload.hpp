// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "posix/descriptor.hpp"

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace rpcrdma::conform::client_mode {

/// One run of the user's command, by `sh -c`, with no input and in a process group of its own.
class workload {
public:
  /// `variables` are NAME=value, and replace those of our environment. Throws.
  workload(const std::string& command, std::vector<std::string> variables);
  workload(const workload&) = delete;
  workload& operator=(const workload&) = delete;
  /// Kills the command, if it still runs.
  ~workload();

  /// Takes in its output, and says whether it has ended. It does not wait.
  [[nodiscard]] bool has_ended();
  /// Signals the command's process group, unless the command has ended.
  void signal(int number) const noexcept;

  [[nodiscard]] bool succeeded() const noexcept { return status_ == 0; }
  /// Such as "exited with status 1".
  [[nodiscard]] std::string describe_end() const;
  /// The end of what it wrote to either stream, raw.
  [[nodiscard]] const std::string& output() const noexcept { return output_; }

private:
  posix::descriptor pipe_;
  pid_t id_ = 0;
  std::optional<int> status_;
  std::string output_;
};

} // namespace rpcrdma::conform::client_mode
