// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The type that holds a completion handler or a task.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace rpcrdma {

/// A move-only function that returns nothing. Unlike `std::function` it can own a `request` or
/// another move-only value, and captures of up to 48 bytes cost no allocation.
template <class... Args> class callback {
public:
  /// Makes an empty callback, which must not be called.
  callback() noexcept = default;

  /// Stores a lambda or another function object. One that is too large, or whose move can throw,
  /// goes on the heap.
  template <class F>
    requires(!std::same_as<std::decay_t<F>, callback> && std::invocable<std::decay_t<F>&, Args...>)
  callback(F&& function) { // NOLINT(*-forwarding-reference-overload)
    using stored = std::decay_t<F>;
    if constexpr (sizeof(stored) <= capacity && alignof(stored) <= alignof(void*) &&
                  std::is_nothrow_move_constructible_v<stored>)
      store(std::forward<F>(function));
    else
      store([boxed = std::make_unique<stored>(std::forward<F>(function))](Args&&... args) {
        (*boxed)(std::forward<Args>(args)...);
      });
  }

  /// Takes over the function of `other`, and leaves it empty.
  callback(callback&& other) noexcept { take(other); }
  /// Destroys the function that this held, takes over that of `other`, and leaves `other` empty.
  callback& operator=(callback&& other) noexcept {
    if (this != &other) {
      reset();
      take(other);
    }
    return *this;
  }
  /// Destroys the function and what it captured, without calling it.
  ~callback() { reset(); }

  /// Destroys the function, and leaves this empty.
  void reset() noexcept {
    invoke_ = nullptr;
    if (auto* relocate = std::exchange(relocate_, nullptr))
      relocate(storage_.data(), nullptr);
  }

  /// True if there is a function to call.
  explicit operator bool() const noexcept { return invoke_ != nullptr; }
  /// Calls the function, and keeps it. The callback must not be empty.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): they are moved on.
  void operator()(Args... args) { invoke_(storage_.data(), std::forward<Args>(args)...); }

private:
  static constexpr std::size_t capacity = 48;

  template <class F> void store(F&& function) {
    using stored = std::decay_t<F>;
    ::new (static_cast<void*>(storage_.data())) stored(std::forward<F>(function));
    invoke_ = [](void* self, Args&&... args) {
      (*std::launder(static_cast<stored*>(self)))(std::forward<Args>(args)...);
    };
    if constexpr (!std::is_trivially_copyable_v<stored>)
      relocate_ = [](void* from, void* to) noexcept {
        auto* source = std::launder(static_cast<stored*>(from));
        if (to != nullptr)
          ::new (to) stored(std::move(*source));
        source->~stored();
      };
  }

  void take(callback& other) noexcept {
    invoke_ = std::exchange(other.invoke_, nullptr);
    relocate_ = std::exchange(other.relocate_, nullptr);
    if (relocate_ != nullptr)
      relocate_(other.storage_.data(), storage_.data());
    else
      std::memcpy(storage_.data(), other.storage_.data(), capacity);
  }

  alignas(void*) std::array<std::byte, capacity> storage_{};
  void (*invoke_)(void*, Args&&...) = nullptr;
  void (*relocate_)(void* from, void* to) noexcept = nullptr; // With no `to`, only destroys.
};

} // namespace rpcrdma
