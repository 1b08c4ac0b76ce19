// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "fabric/rc/device.hpp"

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <vector>

namespace rpcrdma::fabric::rc {

struct send_buffer {
  std::byte* bytes = nullptr;
  std::uint32_t key = 0;
  send_buffer* next = nullptr;
};

/// Registered Send buffers of one size, for the connections of one engine in one protection domain.
/// It grows while control memory is plentiful. When it runs dry, a connection makes do with the one
/// buffer that it has to itself, so none depends on another to give any back.
class send_buffers {
public:
  send_buffers(std::shared_ptr<protection_domain> domain, detail::memory& budget, std::size_t size)
      : domain_(std::move(domain)), budget_(&budget), size_(size) {}

  [[nodiscard]] bool serves(const protection_domain& domain, std::size_t size) const noexcept {
    return domain_.get() == &domain && size_ == size;
  }

  /// Null if none is free and no more may be made.
  [[nodiscard]] send_buffer* take() {
    if (free_ == nullptr && !grow())
      return nullptr;
    return std::exchange(free_, free_->next);
  }
  void give_back(send_buffer& unused) noexcept { unused.next = std::exchange(free_, &unused); }

private:
  struct slab {
    control_memory memory;
    std::vector<send_buffer> buffers;
  };

  bool grow();

  std::shared_ptr<protection_domain> domain_;
  detail::memory* budget_;
  std::size_t size_;
  std::size_t total_bytes_ = 0;
  /// Sends to let pass before asking the kernel again, after it has said no.
  unsigned pause_ = 0;
  std::forward_list<slab> slabs_;
  send_buffer* free_ = nullptr;
};

} // namespace rpcrdma::fabric::rc
