// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Runs rpcgen's typed routines straight on the transport's messages, with no buffer in between.

#include "common/nfs/xdr.hpp"
#include "tirpc/xdr_stream.hpp"

#include <new>

namespace nfs3 {

template <class T> void encode(rpcrdma::message& out, xdr_routine<T> routine, T value) {
  if (!routine(rpcrdma::tirpc::xdr_encoder(out).stream(), &value))
    throw std::bad_alloc();
}

/// Appends an `opaque<>` with no copy. The NFS binding will find it, and have it placed.
inline void append_opaque(rpcrdma::message& out, rpcrdma::buffer payload) {
  static constexpr std::array<std::byte, 3> zeros{};
  const std::size_t length = payload.size();
  out.append_u32(static_cast<std::uint32_t>(length));
  out.append(std::move(payload));
  out.append(std::span(zeros).first(rpcrdma::wire::padded(length) - length));
}

/// A reader that rpcgen's routines can read from too. Take a decoded name with `whole`, never as a
/// C string.
class decoder : public rpcrdma::tirpc::xdr_decoder {
public:
  explicit decoder(const rpcrdma::reader& source) noexcept : xdr_decoder(source) {}

  template <class T> [[nodiscard]] bool decode(xdr_routine<T> routine, T& value) noexcept {
    return routine(stream(), &value) && ok();
  }
  template <class T> [[nodiscard]] bool decode(decoded<T>& value) noexcept {
    return decode(value.coder(), *value);
  }
};

} // namespace nfs3
