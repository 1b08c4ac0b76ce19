// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How a server and its helper process pass calls. They share memory that is divided into slots. The
// helper puts a call in a free slot, and sends the slot's number as one byte on their socket. The
// server puts the reply in the same slot, and sends the number back. The slot belongs to whoever
// received its number last.
//
// The helper's log lines go to the server too, on a second socket, so that they reach syslog under
// the server's name. Each starts with its level as a digit.

#include <rpcrdma/address.hpp>

#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <system_error>

namespace rpcrdma::tirpc {

using slot_number = std::uint8_t;

class shared_slots {
public:
  /// The helper fills some slots while the server works through a batch of others.
  static constexpr slot_number count = 16;

  /// In place of a slot's number, this says that log lines wait.
  static constexpr slot_number log_note = 255;

  struct description {
    endpoint peer;
    std::size_t length = 0; ///< Of the call, and then of the reply.
  };

  /// How listening went. The helper's first byte but `log_note` says that this has been filled in.
  struct start_report {
    int error_code = 0;
    std::array<char, 1024> detail{};
    std::uint16_t port = 0;
  };

  /// Memory is only used where a message has reached.
  explicit shared_slots(std::size_t max_payload)
      : room_((max_payload + room_for_headers) / header_room * header_room + header_room) {
    void* const memory = mmap(nullptr, size(), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
      throw std::system_error(errno, std::generic_category(), "cannot map memory for a helper");
    header_ = std::construct_at(static_cast<header*>(memory));
  }
  shared_slots(const shared_slots&) = delete;
  shared_slots& operator=(const shared_slots&) = delete;
  ~shared_slots() { munmap(header_, size()); }

  [[nodiscard]] start_report& report() const noexcept { return header_->report; }
  [[nodiscard]] description& about(slot_number slot) const { return header_->slots.at(slot); }
  /// Each is longer than the longest message.
  [[nodiscard]] std::span<std::byte> call(slot_number slot) const { return area(2U * slot); }
  [[nodiscard]] std::span<std::byte> reply(slot_number slot) const { return area(2U * slot + 1); }

private:
  struct header {
    start_report report;
    std::array<description, count> slots;
  };
  static constexpr std::size_t room_for_headers = 65'536; ///< As `max_payload` has it.
  static constexpr std::size_t header_room = 4096;
  static_assert(sizeof(header) <= header_room);

  [[nodiscard]] std::size_t size() const noexcept { return header_room + 2 * room_ * count; }
  [[nodiscard]] std::span<std::byte> area(std::size_t index) const {
    return {reinterpret_cast<std::byte*>(header_) + header_room + index * room_, room_};
  }

  std::size_t room_;
  header* header_ = nullptr;
};

} // namespace rpcrdma::tirpc
