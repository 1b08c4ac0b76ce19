// SPDX-License-Identifier: BSD-3-Clause
#include "conform/client/workload.hpp"

#include <fmt/format.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

namespace rpcrdma::conform::client_mode {
namespace {

constexpr std::size_t kept_output = 600;

/// A list for `posix_spawn`: ours, and then whatever of the environment they do not replace.
std::vector<char*> environment_with(std::vector<std::string>& variables) {
  std::vector<char*> all;
  all.reserve(variables.size());
  for (std::string& each : variables)
    all.push_back(each.data());
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view entry = *each;
    const std::string_view name = entry.substr(0, entry.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const auto& ours) { return ours.starts_with(name); }))
      all.push_back(*each);
  }
  all.push_back(nullptr);
  return all;
}

} // namespace

workload::workload(const std::string& command, std::vector<std::string> variables) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot run the workload");
  pipe_ = posix::descriptor(ends[0]);
  const posix::descriptor its_end(ends[1]);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_t setup;
  posix_spawnattr_init(&setup);
  posix_spawnattr_setsigdefault(&setup, &signals);
  posix_spawnattr_setflags(&setup, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::array<std::string, 3> words{"sh", "-c", command};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const int failed = ::posix_spawn(&id_, "/bin/sh", &files, &setup, arguments.data(),
                                   environment_with(variables).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&setup);
  if (failed != 0)
    throw std::system_error(failed, std::generic_category(), "cannot run the workload");
}

workload::~workload() {
  signal(SIGKILL);
  // A process that is stuck in the kernel is left to init: waiting for it could take for ever.
  for (int tries = 0; tries < 200 && !has_ended(); ++tries)
    ::usleep(5000);
}

bool workload::has_ended() {
  if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) == id_)
    status_ = status;
  std::array<char, 65536> chunk; // NOLINT(*-member-init): a pipe holds no more than this.
  if (const ssize_t got = ::read(pipe_.get(), chunk.data(), chunk.size()); got > 0) {
    output_.append(chunk.data(), static_cast<std::size_t>(got));
    output_.erase(0, output_.size() - std::min(output_.size(), kept_output));
  }
  return status_.has_value();
}

void workload::signal(int number) const noexcept {
  if (!status_) // Until it is reaped, no other process can have this number.
    ::kill(-id_, number);
}

std::string workload::describe_end() const {
  if (!status_)
    return "still runs";
  return WIFEXITED(*status_) ? fmt::format("exited with status {}", WEXITSTATUS(*status_))
                             : fmt::format("was ended by signal {}", WTERMSIG(*status_));
}

} // namespace rpcrdma::conform::client_mode
