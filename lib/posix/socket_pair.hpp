// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "posix/descriptor.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace rpcrdma::posix {

/// Two connected stream sockets, which have no name that anyone else could reach.
struct socket_pair {
  socket_pair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot make a socket pair");
    near = descriptor(ends[0]);
    far = descriptor(ends[1]);
  }

  descriptor near;
  descriptor far;
};

} // namespace rpcrdma::posix
