// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The procedures of RFC 1813, section 3.3. Each encodes its results for success, or throws
// `failure`. service.cpp does the rest: decoding, results for failure, and waiting for the disk.
// The thread acts as the caller, so a procedure just makes its system call and the kernel decides.

#include "common/nfs/xdr_message.hpp"
#include "nfs3/server/export_tree.hpp"
#include "nfs3/server/file_locks.hpp"
#include "nfs3/server/open_files.hpp"
#include "nfs3/server/peer.hpp"

#include <rpcrdma/request.hpp>

#include <atomic>
#include <optional>

namespace nfs3 {

/// What all calls share.
struct server_state {
  export_tree& tree;
  const export_rules& rules;
  std::uint32_t max_transfer;
  /// Changes whenever unstable writes may have been lost.
  std::atomic<std::uint64_t> write_verifier;
  open_files files{};
  /// Whoever changes a file holds its lock, so that the weak cache consistency data spans no other
  /// client's change.
  file_locks changing{};
};

/// Thrown for arguments that do not decode.
struct garbage : std::exception {};

struct call;

/// Keeps other calls from changing a file, and brings its attributes up to date.
class change_guard {
public:
  change_guard(const call& c, object& file);

private:
  file_locks::guard held_;
};

/// One call in progress.
struct call {
  server_state* server;
  rpcrdma::request request;
  identity caller;
  decoder arguments;
  rpcrdma::message reply{};
  /// The files that the call acts on, in the order in which a failure reports them.
  std::optional<object> first{};
  std::optional<object> second{};
  /// The reply waits until these files are on the disk.
  bool must_sync = false;

  [[nodiscard]] export_tree& tree() const noexcept { return server->tree; }
  object& resolve(const nfs_fh3& handle) {
    return (first ? second : first).emplace(tree().resolve(handle));
  }
  [[nodiscard]] change_guard lock(object& file) const { return {*this, file}; }
  /// As on any NFS server, the owner may read and write a file whatever its mode: the client
  /// checked that at its own open(), and may have changed it since.
  [[nodiscard]] bool owns_or_may(const object& file, int wanted) const {
    return caller.uid == file.status().st_uid || file.allows(wanted);
  }
  /// Starts the reply.
  template <class T> void succeed(xdr_routine<T> routine, const T& results) {
    reply = request.start_reply();
    reply.append_u32(NFS3_OK);
    encode(reply, routine, results);
  }
};

// attributes.cpp
void serve(call&, GETATTR3args&);
void serve(call&, SETATTR3args&);
void serve(call&, ACCESS3args&);
void serve(call&, FSSTAT3args&);
void serve(call&, FSINFO3args&);
void serve(call&, PATHCONF3args&);
void apply_attributes(const call& c, object& file, const sattr3& wanted);

// contents.cpp
void serve(call&, READLINK3args&);
void serve(call&, READ3args&);
void serve(call&, WRITE3args&);
void serve(call&, COMMIT3args&);
/// Decodes as far as the data's length, and leaves the data in the message.
bool_t xdr_write_head(XDR* stream, WRITE3args* arguments);

// names.cpp
void serve(call&, LOOKUP3args&);
void serve(call&, CREATE3args&);
void serve(call&, MKDIR3args&);
void serve(call&, SYMLINK3args&);
void serve(call&, MKNOD3args&);
void serve(call&, REMOVE3args&);
void serve(call&, RMDIR3args&);
void serve(call&, RENAME3args&);
void serve(call&, LINK3args&);

// listings.cpp
void serve(call&, READDIR3args&);
void serve(call&, READDIRPLUS3args&);

} // namespace nfs3
