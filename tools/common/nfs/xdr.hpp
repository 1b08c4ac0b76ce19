// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Small conveniences around the routines that rpcgen writes.

#include <rpc/rpc.h>

namespace nfs3 {

template <class T> using xdr_routine = bool_t (*)(XDR*, T*);

/// A routine as libtirpc's functions take it.
template <class T> xdrproc_t untyped(xdr_routine<T> routine) noexcept {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(routine));
}

/// A value to decode into. It frees what its routine allocated.
template <class T> class decoded {
public:
  explicit decoded(xdr_routine<T> routine) noexcept : routine_(routine) {}
  decoded(const decoded&) = delete;
  decoded& operator=(const decoded&) = delete;
  ~decoded() {
    XDR stream{};
    stream.x_op = XDR_FREE;
    routine_(&stream, &value_);
  }

  T& operator*() noexcept { return value_; }
  T* operator->() noexcept { return &value_; }
  [[nodiscard]] xdr_routine<T> coder() const noexcept { return routine_; }

private:
  xdr_routine<T> routine_;
  T value_{};
};

} // namespace nfs3
