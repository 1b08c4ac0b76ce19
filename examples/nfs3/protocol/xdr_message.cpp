// SPDX-License-Identifier: BSD-3-Clause
#include "protocol/xdr_message.hpp"

#include <utility>

namespace nfs3 {
namespace {

/// rpcgen's routines go word by word when a stream offers no memory.
int32_t* no_inline(XDR* /*stream*/, u_int /*length*/) { return nullptr; }

bool_t put_bytes(XDR* stream, const char* bytes, u_int length) noexcept {
  try {
    static_cast<rpcrdma::message*>(stream->x_private)
        ->append(std::as_bytes(std::span(bytes, length)));
    return TRUE;
  } catch (const std::exception&) {
    return FALSE; // The caller is C.
  }
}

bool_t put_word(XDR* stream, const long* value) noexcept {
  const std::uint32_t word = htonl(static_cast<std::uint32_t>(*value));
  return put_bytes(stream, reinterpret_cast<const char*>(&word), sizeof word);
}

bool_t get_word(XDR* stream, long* value) noexcept {
  auto& source = *static_cast<decoder*>(stream->x_private);
  *value = static_cast<long>(source.u32());
  return source.ok() ? TRUE : FALSE;
}

} // namespace

XDR appending_stream(rpcrdma::message& out) noexcept {
  static constexpr auto operations = [] {
    XDR::xdr_ops made{};
    made.x_putlong = put_word;
    made.x_putbytes = put_bytes;
    made.x_inline = no_inline;
    return made;
  }();
  return {XDR_ENCODE, &operations, nullptr, &out, nullptr, 0};
}

void append_opaque(rpcrdma::message& out, rpcrdma::buffer payload) {
  static constexpr std::array<std::byte, 3> zeros{};
  const std::size_t length = payload.size();
  out.append_u32(static_cast<std::uint32_t>(length));
  out.append(std::move(payload));
  out.append(std::span(zeros).first(rpcrdma::wire::padded(length) - length));
}

XDR decoder::reading_stream() noexcept {
  static const auto operations = [] {
    XDR::xdr_ops made{};
    made.x_getlong = get_word;
    made.x_getbytes = [](XDR* stream, char* bytes, u_int length) -> bool_t {
      auto& source = *static_cast<decoder*>(stream->x_private);
      source.copy(std::as_writable_bytes(std::span(bytes, length)));
      source.runs_[source.run_count_++ % source.runs_.size()] = {bytes, length};
      return source.ok() ? TRUE : FALSE;
    };
    made.x_inline = no_inline;
    return made;
  }();
  return {XDR_DECODE, &operations, nullptr, this, nullptr, 0};
}

std::string_view decoder::whole(const char* text) const noexcept {
  for (const std::string_view run : runs_)
    if (run.data() == text)
      return run;
  return {}; // An empty string has no bytes to read.
}

} // namespace nfs3
