// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Runs the project's programs from a test. Whatever goes wrong here, a passed time limit included,
// throws `std::runtime_error` with the program's output, which fails the test.

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <string>
#include <string_view>
#include <vector>

namespace rpcrdma::test {

/// A program and its arguments. A name with no slash is one of ours, in the build's bin folder.
using command = std::vector<std::string>;

inline constexpr std::chrono::seconds default_limit{30};

struct outcome {
  int status = 0; ///< The exit status, or 128 plus the signal.
  std::string out;
  std::string err;

  /// A value that --stats printed.
  [[nodiscard]] unsigned long long counter(std::string_view name) const;
};

/// A running program, with no input. It is killed if it outlives this object.
class process {
public:
  explicit process(const command& words);
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  [[nodiscard]] pid_t id() const noexcept { return id_; }
  /// Waits for a line of standard output that starts with `prefix`, and returns the rest of it.
  /// Each call finds the next such line.
  std::string wait_for_line(std::string_view prefix,
                            std::chrono::milliseconds limit = default_limit);
  /// Waits for the program to end.
  outcome wait(std::chrono::milliseconds limit = default_limit);
  /// Sends a signal, and waits.
  outcome stop(int signal = SIGTERM);

private:
  bool has_ended();
  [[noreturn]] void give_up(const std::string& reason) const;

  std::string name_;
  // Files in memory, not pipes: the program never waits for the test to read.
  int out_;
  int err_;
  pid_t id_ = 0;
  int status_ = -1;
  std::vector<std::size_t> lines_taken_;
};

/// A server that has printed its first "listening on URL".
class server_process : public process {
public:
  explicit server_process(const command& words)
      : process(words), url_(wait_for_line("listening on ")) {}

  [[nodiscard]] const std::string& url() const noexcept { return url_; }

private:
  std::string url_;
};

/// Runs a program to its end.
outcome run(const command& words, std::chrono::milliseconds limit = default_limit);

/// An empty folder, removed with all that is in it.
class temporary_directory {
public:
  temporary_directory();
  temporary_directory(const temporary_directory&) = delete;
  temporary_directory& operator=(const temporary_directory&) = delete;
  ~temporary_directory();

  /// Absolute, and free of symbolic links.
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const;

private:
  std::string path_;
};

[[nodiscard]] std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view content);

} // namespace rpcrdma::test
