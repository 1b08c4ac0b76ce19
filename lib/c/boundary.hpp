// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What every function with C linkage does at its edge: check pointers, read structs that carry
// their size, and turn exceptions into codes.

#include <rpcrdma/error.hpp>
#include <rpcrdma/rpcrdma.h>

#include <algorithm>
#include <cstdint>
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

/// Returns how many bytes of a caller's struct this library knows. Structs grow at their end, so
/// a program that was compiled for an earlier release has a shorter one.
template <class Struct> std::size_t known_size(const Struct* given, const char* name) {
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  // No struct has these sizes. The first comes from leaving `size` unset, or from applying `sizeof`
  // to a pointer. The second could end in the middle of a field.
  constexpr std::size_t implausible = 4096;
  if (size <= sizeof size || (size < sizeof(Struct) && size % alignof(Struct) != 0) ||
      size > implausible)
    throw exception(errc::bad_option, std::string(name) + ".size is " + std::to_string(size) +
                                          ": set it to the size of the struct");
  return std::min(size, sizeof(Struct));
}

/// A caller's options. The fields that its struct lacks are zero, which means the default, and so
/// are all fields for null.
template <class Options> Options read_options(const Options* given, const char* name) {
  Options options{};
  if (given == nullptr)
    return options;
  const std::size_t known = known_size(given, name);
  std::memcpy(&options, given, known);
  if (std::ranges::any_of(bytes_at(given, options.size).subspan(known),
                          [](std::byte each) { return each != std::byte{}; }))
    throw exception(errc::bad_option,
                    std::string(name) + " sets a field from a later release of librpcrdma");
  return options;
}

/// Fills in the fields that both the caller's struct and this library have, apart from `size`.
template <class Struct> void write_result(Struct* result, const Struct& value, const char* name) {
  const std::size_t known = known_size(&required(result, name), name);
  std::ranges::copy(bytes_at(&value, known).subspan(sizeof value.size),
                    writable_bytes_at(result, known).subspan(sizeof value.size).begin());
}

inline void check_at_most(std::size_t value, std::size_t most, const char* name) {
  if (value > most)
    throw exception(errc::bad_option, std::string(name) + " is " + std::to_string(value) +
                                          ", and can be at most " + std::to_string(most));
}

/// Runs an `on_release` hook, unless it is null. These run in destructors, where an exception would
/// end the process, so one only becomes the thread's last error.
inline void run_release_hook(rpcrdma_task_fn* hook, void* user) noexcept {
  if (hook != nullptr)
    guarded([&] { hook(user); });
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
