// SPDX-License-Identifier: BSD-3-Clause
#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

namespace rpcrdma::test {
namespace {

using std::chrono::steady_clock;
constexpr std::chrono::milliseconds poll_interval{2};

std::string content_of(int descriptor) {
  return read_file("/proc/self/fd/" + std::to_string(descriptor));
}

int make_capture() {
  const int descriptor = memfd_create("output", MFD_CLOEXEC);
  // Appending keeps the writes of two threads from landing on one another.
  if (descriptor < 0 || fcntl(descriptor, F_SETFL, O_APPEND) != 0)
    throw std::system_error(errno, std::generic_category(), "memfd_create");
  return descriptor;
}

int spawn(pid_t& id, command words, int out, int err) {
  if (words.front().find('/') == std::string::npos) {
    words.front().insert(0, RPCRDMA_BIN_DIR "/");
#ifdef RPCRDMA_EMULATOR // In a cross build, the kernel cannot run our programs by itself.
    words.insert(words.begin(), RPCRDMA_EMULATOR);
#endif
  }
  std::vector<char*> arguments;
  for (std::string& word : words)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
  const int failure = posix_spawn(&id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return failure;
}

} // namespace

unsigned long long outcome::counter(std::string_view name) const {
  const std::string label = std::string(name) + ' ';
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);)
    if (line.starts_with(label))
      return std::stoull(line.substr(label.size()));
  throw std::runtime_error("no counter " + label + "in:\n" + err);
}

process::process(const command& words)
    : name_(words.at(0)), out_(make_capture()), err_(make_capture()) {
  if (const int failure = spawn(id_, words, out_, err_); failure != 0) {
    close(out_);
    close(err_);
    throw std::system_error(failure, std::generic_category(), "cannot start " + name_);
  }
}

process::~process() {
  if (status_ < 0) {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  close(out_);
  close(err_);
}

bool process::has_ended() {
  int status = 0;
  if (status_ < 0 && waitpid(id_, &status, WNOHANG) == id_)
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return status_ >= 0;
}

void process::give_up(const std::string& reason) const {
  throw std::runtime_error(name_ + ' ' + reason + '\n' + content_of(out_) + content_of(err_));
}

std::string process::wait_for_line(std::string_view prefix, std::chrono::milliseconds limit) {
  const auto deadline = steady_clock::now() + limit;
  for (;; std::this_thread::sleep_for(poll_interval)) {
    const bool ended = has_ended();
    std::istringstream lines(content_of(out_));
    std::string line;
    for (std::size_t number = 0; std::getline(lines, line) && !lines.eof(); ++number) {
      if (line.starts_with(prefix) && std::ranges::count(lines_taken_, number) == 0) {
        lines_taken_.push_back(number);
        return line.substr(prefix.size());
      }
    }
    if (ended || steady_clock::now() > deadline)
      give_up("did not print \"" + std::string(prefix) + '"');
  }
}

outcome process::wait(std::chrono::milliseconds limit) {
  const auto deadline = steady_clock::now() + limit;
  for (; !has_ended(); std::this_thread::sleep_for(poll_interval))
    if (steady_clock::now() > deadline)
      give_up("did not end in " + std::to_string(limit.count()) + " ms");
  return {.status = status_, .out = content_of(out_), .err = content_of(err_)};
}

outcome process::stop(int signal) {
  if (!has_ended())
    kill(id_, signal);
  return wait();
}

outcome run(const command& words, std::chrono::milliseconds limit) {
  return process(words).wait(limit);
}

temporary_directory::temporary_directory()
    : path_(std::filesystem::canonical(std::filesystem::temp_directory_path()) / "rpcrdma.XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
}

temporary_directory::~temporary_directory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string temporary_directory::operator/(std::string_view name) const {
  return path_ + '/' + std::string(name);
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file)
    throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

void write_file(const std::string& path, std::string_view content) {
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush))
    throw std::runtime_error("cannot write " + path);
}

} // namespace rpcrdma::test
