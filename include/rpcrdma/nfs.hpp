// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// NFS's rules for direct placement, which let a client or server hand over plain XDR.

#include <rpcrdma/binding.hpp>

#include <cstddef>
#include <memory>

namespace rpcrdma {

/// The options of `nfs_binding`. The defaults suit payloads of up to 1 MiB.
struct nfs_options {
  /// The bound on a reply that its call does not bound: NFSACL and other programs, unbounded NFSv4
  /// results such as ACLs, whatever follows an unknown operation, and RPCSEC_GSS privacy.
  std::size_t unbounded_reply = (std::size_t{1} << 20U) + 8192;
};

/// The binding of NFS versions 2, 3, 4.0, 4.1 and 4.2 (RFC 8267), for
/// `connection_options::binding`. It allocates nothing per call, and never reads a payload.
RPCRDMA_API std::shared_ptr<const binding> nfs_binding(const nfs_options& options = {});

} // namespace rpcrdma
