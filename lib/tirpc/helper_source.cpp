// SPDX-License-Identifier: BSD-3-Clause
#include "posix/socket_pair.hpp"
#include "tirpc/call_source.hpp"
#include "tirpc/helper.hpp"

#include <poll.h>

#include <algorithm>
#include <sstream>

namespace rpcrdma::tirpc {
namespace {

/// The server's side of `shared_slots`. It has no thread, so it works in a child of a fork too.
class helper_source final : public call_source {
public:
  helper_source(const url& address, const settings& wanted)
      : settings_(wanted), slots_(wanted.transport.max_payload) {
    start_helper(address, wanted, slots_, calls_.far.get(), lifeline_.far.get());
    calls_.far = {};
    lifeline_.far = {};

    for (slot_number note = shared_slots::log_note; note == shared_slots::log_note; pass_on_log())
      if (TEMP_FAILURE_RETRY(recv(descriptor(), &note, 1, 0)) != 1)
        throw exception(errc::closed, "cannot start a helper process for " + address.to_string());
    if (const shared_slots::start_report& report = slots_.report(); report.error_code != 0)
      throw exception(errc{report.error_code}, report.detail.data());
  }
  helper_source(const helper_source&) = delete;
  helper_source& operator=(const helper_source&) = delete;

  /// Waits until the port is free. While another process still has the handle, it stays in use.
  ~helper_source() override {
    calls_.near = {};
    pollfd end{lifeline_.near.get(), POLLRDHUP, 0};
    TEMP_FAILURE_RETRY(poll(&end, 1, 2 * std::chrono::milliseconds(last_replies).count()));
  }

  [[nodiscard]] int descriptor() const noexcept override { return calls_.near.get(); }
  [[nodiscard]] std::uint16_t port() const noexcept override { return slots_.report().port; }

  call take() override {
    if (!has_more()) {
      const ssize_t count = recv(descriptor(), received_.data(), received_.size(), MSG_DONTWAIT);
      if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return {};
      if (count <= 0)
        throw exception(errc::closed, "its helper process has ended");
      waiting_ = std::span(received_).first(static_cast<std::size_t>(count));
    }
    current_ = waiting_.front();
    waiting_ = waiting_.subspan(1);
    if (current_ == shared_slots::log_note) {
      pass_on_log();
      return {};
    }
    taker_ = getpid();
    const shared_slots::description& about = slots_.about(current_);
    body_ = {};
    body_.lend(slots_.call(current_).first(about.length));
    return {&body_, about.peer};
  }

  bool has_more() override { return !waiting_.empty(); }

  buffer reply_memory(std::size_t offset, std::size_t size) override {
    const std::span<std::byte> room = slots_.reply(current_);
    return offset + size <= room.size() && getpid() == taker_
               ? buffer::lend(room.subspan(offset, size))
               : buffer();
  }

  void reply(message answer) override {
    if (getpid() != taker_) // The slot may hold another client's call by now.
      throw exception(errc::unsupported, "only the process that received a call can answer it");
    const std::span<std::byte> room = slots_.reply(current_);
    answer.copy_to(0, room.first(std::min(answer.size(), room.size())));
    slots_.about(current_).length = answer.size();
    send(descriptor(), &current_, 1, MSG_NOSIGNAL);
  }

private:
  void pass_on_log() const {
    std::string lines;
    std::array<char, 4096> piece{};
    for (ssize_t count = 0;
         (count = recv(lifeline_.near.get(), piece.data(), piece.size(), MSG_DONTWAIT)) > 0;)
      lines.append(piece.data(), static_cast<std::size_t>(count));
    std::istringstream stream(lines);
    for (std::string line; std::getline(stream, line);)
      if (!line.empty())
        settings_.log(log_level{line.front() - '0'}, std::string_view(line).substr(1));
  }

  settings settings_;
  shared_slots slots_;
  posix::socket_pair calls_;
  posix::socket_pair lifeline_;

  std::array<slot_number, batch> received_{};
  std::span<const slot_number> waiting_;
  slot_number current_ = 0;
  pid_t taker_ = 0;
  message body_;
};

} // namespace

std::unique_ptr<call_source> serve_in_helper(const url& address, const settings& wanted) {
  return std::make_unique<helper_source>(address, wanted);
}

} // namespace rpcrdma::tirpc
