// SPDX-License-Identifier: BSD-3-Clause
#include "tirpc/helper.hpp"

#include "posix/signals_blocked.hpp"
#include "tirpc/call_source.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

namespace rpcrdma::tirpc {
namespace {

constexpr int calls_socket = 3;
constexpr int lifeline_socket = 4;

/// syslog(3) is not safe here: another thread of the server may have held its lock at the fork. A
/// line is dropped if the server does not keep up.
void log_to_server(log_level level, std::string_view text) {
  if (level < log_level::warning)
    return;
  const std::string line = std::to_string(static_cast<int>(level)).append(text) + '\n';
  if (send(lifeline_socket, line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
    send(calls_socket, &shared_slots::log_note, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/// The helper's side of `shared_slots`. The server may have fewer privileges than the helper, so
/// whatever it writes is checked.
class helper {
public:
  helper(const url& address, const settings& wanted, const shared_slots& slots)
      : slots_(slots), context_({.log = log_to_server}), engine_(context_),
        server_(engine_, address, [this](request call) { waiting_.push_back(std::move(call)); },
                {.transport = wanted.transport}) {
    for (slot_number slot = shared_slots::count; slot-- != 0;)
      free_.push_back(slot);
  }

  [[nodiscard]] std::uint16_t port() const noexcept { return server_.address().port; }

  /// Handles what is ready. Returns false once the server has gone.
  bool serve() {
    std::array<pollfd, 2> watched{{{calls_socket, POLLIN, 0}, {engine_.descriptor(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0 && !take_replies())
      return false;
    engine_.poll();
    offer_calls();
    return true;
  }

  void finish() {
    server_.stop_listening();
    const auto end = std::chrono::steady_clock::now() + call_source::last_replies;
    while (unsent_ != 0 && std::chrono::steady_clock::now() < end)
      engine_.run_once(std::chrono::milliseconds(10));
  }

private:
  void offer_calls() {
    std::array<slot_number, shared_slots::count> offered{};
    std::size_t count = 0;
    for (; !waiting_.empty() && !free_.empty(); free_.pop_back(), waiting_.pop_front()) {
      const slot_number slot = offered.at(count++) = free_.back();
      const request& call = with_server_.at(slot) = std::move(waiting_.front());
      const std::size_t length = std::min(call.body().size(), slots_.call(slot).size());
      call.body().copy_to(0, slots_.call(slot).first(length));
      slots_.about(slot) = {call.connection().info().peer, length};
    }
    if (count != 0)
      send(calls_socket, offered.data(), count, MSG_NOSIGNAL);
  }

  bool take_replies() {
    std::array<slot_number, shared_slots::count> answered{};
    const ssize_t count = recv(calls_socket, answered.data(), answered.size(), 0);
    if (count <= 0)
      return false;
    for (const slot_number slot : std::span(answered).first(static_cast<std::size_t>(count)))
      if (slot < shared_slots::count && with_server_.at(slot))
        send_reply(slot);
    return true;
  }

  void send_reply(slot_number slot) {
    request call = std::move(with_server_.at(slot));
    const std::span<std::byte> room = slots_.reply(slot);
    const std::size_t length = slots_.about(slot).length;
    // A reply is sent from its slot while half of them are free. After that it is copied, so that a
    // client that is slow to take its replies cannot hold every slot.
    const bool keeps_slot = free_.size() >= shared_slots::count / 2 && length <= room.size();
    message answer;
    if (length > room.size()) {
      // The slot is longer than any message, so sending all of it gives the client ERR_CHUNK.
      answer.lend(room);
      answer.mark_absent(); // Keeps the binding from placing any of it.
    } else if (keeps_slot) {
      answer.lend(room.first(length));
    } else {
      answer.append(room.first(length));
    }

    bool is_lent = false;
    c::guarded([&] { // A reply that is no RPC message closes its connection.
      call.reply(std::move(answer), [this, slot, keeps_slot](const error&) {
        --unsent_;
        if (keeps_slot)
          free_.push_back(slot);
      });
      ++unsent_;
      is_lent = keeps_slot;
    });
    if (!is_lent)
      free_.push_back(slot);
  }

  const shared_slots& slots_;
  std::vector<slot_number> free_; ///< The one that was used last is used next.
  int unsent_ = 0;
  std::deque<request> waiting_; ///< Credits bound it.
  std::array<request, shared_slots::count> with_server_;
  context context_;
  engine engine_;
  server server_;
};

/// Lets go of all that the server might want to end by closing it: its terminal, its pipes and
/// sockets, and the mount of its working directory.
void leave_server(int calls, int lifeline) {
  setsid();
  prctl(PR_SET_NAME, "rpcrdma");
  std::ignore = chdir("/");
  // Either may be where the other belongs, so both go out of the way first.
  calls = fcntl(calls, F_DUPFD, lifeline_socket + 1);
  lifeline = fcntl(lifeline, F_DUPFD, lifeline_socket + 1);
  const int nothing = open("/dev/null", O_RDWR); // NOLINT(*-cloexec-open): it runs no program.
  if (calls < 0 || lifeline < 0)
    _exit(1);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    dup2(nothing, standard);
  dup2(calls, calls_socket);
  dup2(lifeline, lifeline_socket);
  closefrom(lifeline_socket + 1);
}

/// Signals stay blocked, so that one for all of a service's processes does not end the helper
/// before the server has sent its last replies.
[[noreturn]] void be_helper(const url& address, const settings& wanted,
                            const shared_slots& slots) noexcept {
  std::optional<helper> self;
  shared_slots::start_report& report = slots.report();
  report.error_code =
      c::guarded([&] { report.port = self.emplace(address, wanted, slots).port(); });
  if (!self)
    std::string_view(rpcrdma_last_error()->detail)
        .copy(report.detail.data(), report.detail.size() - 1);
  send(calls_socket, "", 1, MSG_NOSIGNAL);

  for (bool has_server = self.has_value(); has_server;)
    if (c::guarded([&] { has_server = self->serve(); }) != RPCRDMA_OK)
      log_to_server(log_level::error, rpcrdma_last_error()->detail);
  if (self)
    c::guarded([&] { self->finish(); });
  self.reset();
  _exit(0); // The server's exit handlers and stdio buffers are not the helper's.
}

/// Takes back the SIGCHLD of a child that has been waited for, unless it stands for another too.
void withdraw_child_signal() {
  siginfo_t other{};
  if (waitid(P_ALL, 0, &other, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 && other.si_pid != 0)
    return;
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  constexpr timespec at_once{};
  sigtimedwait(&child, nullptr, &at_once);
}

} // namespace

/// The helper's parent ends at once, which keeps the helper out of the server's wait(2).
void start_helper(const url& address, const settings& wanted, const shared_slots& slots, int calls,
                  int lifeline) {
  const posix::signals_blocked meanwhile;
  const pid_t parent = fork();
  if (parent < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a helper process");
  if (parent == 0) {
    if (fork() != 0)
      _exit(0);
    leave_server(calls, lifeline);
    be_helper(address, wanted, slots);
  }
  waitpid(parent, nullptr, 0);
  withdraw_child_signal();
}

} // namespace rpcrdma::tirpc
