// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/handshake.hpp"

#include <sys/socket.h>

namespace rpcrdma::fabric::iwarp {

mpa_reader::progress mpa_reader::read(const descriptor& socket, mpa_frame& out) {
  std::array<std::byte, max_mpa_private_data> piece{};
  auto size = mpa_frame_size(kind_, bytes_);
  for (; size && bytes_.size() < *size; size = mpa_frame_size(kind_, bytes_)) {
    const ssize_t count = ::recv(socket.get(), piece.data(), *size - bytes_.size(), 0);
    if (count <= 0)
      return count < 0 && sockets::is_transient(errno) ? progress::waiting : progress::closed;
    bytes_.insert(bytes_.end(), piece.begin(), piece.begin() + count);
  }
  auto frame = decode_mpa(kind_, bytes_);
  if (!frame)
    return progress::not_mpa;
  out = std::move(*frame);
  return progress::complete;
}

bool send_mpa(const descriptor& socket, const mpa_frame& frame) {
  const auto bytes = encode_mpa(frame);
  return ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

void send_rejection(const descriptor& socket, const mpa_frame& request,
                    std::span<const std::byte> private_data) {
  mpa_frame reply = make_reply(request, false);
  reply.rejected = true;
  reply.private_data.assign(private_data.begin(), private_data.end());
  send_mpa(socket, reply);
}

} // namespace rpcrdma::fabric::iwarp
