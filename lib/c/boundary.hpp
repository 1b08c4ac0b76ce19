// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What every function with C linkage does at its edge: check pointers, read structs that carry
// their size, and turn exceptions into codes.

#include <rpcrdma/error.hpp>
#include <rpcrdma/rpcrdma.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string>

namespace rpcrdma::c {

// These two are exported for librpcrdma-tirpc, which shares `rpcrdma_last_error`.

/// Makes `failure` the thread's last error, and returns its code.
RPCRDMA_API int report(const error& failure) noexcept;
/// The same for the exception that is being handled.
RPCRDMA_API int report_exception() noexcept;

template <class F> int guarded(const F& body) noexcept {
  try {
    body();
    return RPCRDMA_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T> T& required(T* pointer, const char* name) {
  if (pointer == nullptr)
    throw exception(errc::bad_option, std::string(name) + " is null");
  return *pointer;
}

inline std::string_view required_text(const char* text, const char* name) {
  return &required(text, name);
}

/// Stores a result that the caller may not have asked for.
template <class T> void store_if_wanted(T* result, T value) noexcept {
  if (result != nullptr)
    *result = value;
}

/// Memory from C, where null is only good for no bytes.
inline std::span<const std::byte> bytes_at(const void* data, std::size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  return {size == 0 ? first : &required(first, "the memory"), size};
}
inline std::span<std::byte> writable_bytes_at(void* data, std::size_t size) {
  auto* first = static_cast<std::byte*>(data);
  return {size == 0 ? first : &required(first, "the memory"), size};
}

/// Checks the size that a caller's struct claims. No struct has grown yet; for one that does, the
/// least size is the offset of its first new field.
template <class Struct> void check_size(const Struct& given, const char* name) {
  constexpr std::size_t implausible = 4096;
  if (given.size < sizeof(Struct) || given.size > implausible)
    throw exception(errc::bad_option, std::string(name) + ".size is " + std::to_string(given.size) +
                                          ": set it to the size of the struct");
}

/// A caller's options, or all zeros for null.
template <class Options> Options read_options(const Options* given, const char* name) {
  if (given == nullptr)
    return {};
  check_size(*given, name);
  const auto unknown = bytes_at(given, given->size).subspan(sizeof(Options));
  if (std::ranges::any_of(unknown, [](std::byte each) { return each != std::byte{}; }))
    throw exception(errc::bad_option,
                    std::string(name) + " sets a field from a later release of librpcrdma");
  return *given;
}

inline void check_at_most(std::uint32_t value, std::uint32_t most, const char* name) {
  if (value > most)
    throw exception(errc::bad_option, std::string(name) + " is " + std::to_string(value) +
                                          ", and can be at most " + std::to_string(most));
}

/// A field left zero keeps its default.
template <class Setting, class Field> void set_unless_zero(Setting& setting, Field value) {
  if (value != 0)
    setting = Setting(value);
}

/// An error as a callback gets it: null for success.
class error_argument {
public:
  explicit error_argument(const error& failure) noexcept
      : value_{failure.detail().c_str(), failure.code().value(), failure.may_have_run()} {}
  [[nodiscard]] const rpcrdma_error* get() const noexcept {
    return value_.code == RPCRDMA_OK ? nullptr : &value_;
  }

private:
  rpcrdma_error value_;
};

} // namespace rpcrdma::c
