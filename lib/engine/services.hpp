// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <memory>
#include <typeindex>
#include <utility>
#include <vector>

namespace rpcrdma::detail {

/// What higher layers keep per engine or per context: one object of each type, made on first use
/// and destroyed in reverse order.
class service_set {
public:
  service_set() = default;
  service_set(const service_set&) = delete;
  service_set& operator=(const service_set&) = delete;
  ~service_set() { clear(); }

  template <class T> T* find() noexcept {
    for (auto& [type, service] : services_)
      if (type == typeid(T))
        return static_cast<T*>(service.get());
    return nullptr;
  }

  template <class T, class... Args> T& use(Args&&... args) {
    if (T* found = find<T>())
      return *found;
    auto made = std::make_shared<T>(std::forward<Args>(args)...);
    services_.emplace_back(typeid(T), made);
    return *made;
  }

  void clear() noexcept {
    while (!services_.empty()) {
      const auto last = std::move(services_.back().second);
      services_.pop_back();
    }
  }

private:
  std::vector<std::pair<std::type_index, std::shared_ptr<void>>> services_;
};

} // namespace rpcrdma::detail
