// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "c/boundary.hpp"

namespace rpcrdma::tirpc {

/// Our handles have RDMA's netid, so one on TCP would mislead rpcbind and the program.
inline url rdma_url(const char* text) {
  url address(c::required_text(text, "the URL"));
  if (address.scheme == scheme::tcp)
    throw exception(errc::bad_address,
                    "this takes rdma:// or iwarp://; for tcp://, libtirpc has handles of its own");
  return address;
}

} // namespace rpcrdma::tirpc
