// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Runs rpcgen's routines straight on the transport's messages, with no buffer in between.

#include "protocol/xdr.hpp"

#include <rpcrdma/message.hpp>

#include <array>
#include <new>
#include <string_view>

namespace nfs3 {

/// A stream that appends to `out`.
XDR appending_stream(rpcrdma::message& out) noexcept;

template <class T> void encode(rpcrdma::message& out, xdr_routine<T> routine, T value) {
  XDR stream = appending_stream(out);
  if (!routine(&stream, &value))
    throw std::bad_alloc();
}

/// Appends an `opaque<>` with no copy. The NFS binding will find it, and have it placed.
void append_opaque(rpcrdma::message& out, rpcrdma::buffer payload);

/// A reader that rpcgen's routines can read from too.
class decoder : public rpcrdma::reader {
public:
  explicit decoder(const rpcrdma::reader& source) noexcept : reader(source) {}

  template <class T> [[nodiscard]] bool decode(xdr_routine<T> routine, T& value) noexcept {
    XDR stream = reading_stream();
    return routine(&stream, &value) && ok();
  }
  template <class T> [[nodiscard]] bool decode(decoded<T>& value) noexcept {
    return decode(value.coder(), *value);
  }

  /// All of a string that was decoded here. As a C string it would end early at a peer's NUL, and
  /// so name another file.
  [[nodiscard]] std::string_view whole(const char* text) const noexcept;

private:
  XDR reading_stream() noexcept;

  std::array<std::string_view, 8> runs_{}; ///< Two handles and two names, with their round-up.
  std::size_t run_count_ = 0;
};

} // namespace nfs3
