// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "fabric/rc/device.hpp"

#include <memory>

namespace rpcrdma::fabric::rc {

/// Chooses one connection's protection domain, and the registration behind each of its pins.
class registrar {
public:
  /// `mode` is `window` or `region`. Throws `exception`.
  registrar(event_loop& loop, device& hardware, registration mode, bool exposes);
  registrar(const registrar&) = delete;
  registrar& operator=(const registrar&) = delete;
  /// Deregisters what was registered for single pins, even if those are still around.
  ~registrar();

  [[nodiscard]] const std::shared_ptr<protection_domain>& domain() const noexcept {
    return domain_;
  }
  [[nodiscard]] bool shares_domain() const noexcept { return domain_ == device_->shared_domain(); }

  [[nodiscard]] error pin_memory(const buffer& memory, use purpose, pin& out);

  [[nodiscard]] static ibv_mr& region_of(const pin& memory) noexcept {
    return static_cast<memory_region*>(memory.registration)->handle();
  }

private:
  [[nodiscard]] unsigned rights_for(use purpose) const noexcept;
  [[nodiscard]] error register_alone(pin& out, bool writable);
  [[nodiscard]] error pin_copy(pin& out);

  event_loop* loop_;
  device* device_;
  bool by_window_;
  bool exposes_;
  std::shared_ptr<protection_domain> domain_;
  detail::intrusive_list<memory_region> single_use_;
};

} // namespace rpcrdma::fabric::rc
