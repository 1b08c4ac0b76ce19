// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/handle.hpp"

#include "nfs3/server/status.hpp"

#include <rpcrdma/wire.hpp>

namespace nfs3 {
namespace {

constexpr std::uint32_t handle_format = 0x52524401;

} // namespace

handle_fields handle_fields::parse(const nfs_fh3& handle) {
  using rpcrdma::wire::load64;
  const auto* bytes = reinterpret_cast<const std::byte*>(handle.data.data_val);
  require(handle.data.data_len == sizeof(handle_bytes) &&
              rpcrdma::wire::load32(bytes) == handle_format,
          NFS3ERR_BADHANDLE);
  return {load64(bytes + 4), load64(bytes + 12), load64(bytes + 20)};
}

handle_bytes handle_fields::encode() const noexcept {
  handle_bytes handle;
  auto* at =
      rpcrdma::wire::store32(reinterpret_cast<std::byte*>(handle.bytes.data()), handle_format);
  for (const std::uint64_t field : {volume, inode, generation})
    at = rpcrdma::wire::store64(at, field);
  return handle;
}

} // namespace nfs3
