// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The NFSv4 calls that cases make, and the checks of their results.

#include "common/nfs/nfs4.hpp"
#include "conform/server/scratch.hpp"

namespace rpcrdma::conform::server_mode {

using nfs4::callback_program;
using nfs4::operation;

struct compound : nfs4::basic_compound<rpc_call> {
  compound(server_under_test& server, std::uint32_t minor_version);
  /// These two use the anonymous stateid.
  compound& read(std::size_t offset, std::size_t count);
  compound& write(std::size_t offset, byte_view content);
};

/// Reads the start of the next result, and returns its status.
[[nodiscard]] std::uint32_t status_of(answer& got, operation code);
// Each reads one result, and fails the case unless it is a success with this content.
void require_result(answer& got, operation code);
void require_read4(answer& got, byte_view expected, std::optional<std::size_t> index);
void require_written4(answer& got, std::size_t count);

/// What the server offers of NFSv4, and the one client that this run is to it.
class nfs4_service {
public:
  explicit nfs4_service(server_under_test& server) : server_(&server) {}

  /// Finds the scratch directory, once. Skips the case if NFSv4 does not lead there.
  void require(const scratch& files);
  /// Drops all the state that the server keeps for this run.
  void leave();

private:
  friend class nfs4_client;
  void probe(const scratch& files);

  server_under_test* server_;
  std::optional<std::string> absence_; ///< Empty once the directory is found.
  std::uint32_t minor_version_ = 0;
  bytes directory_;
  bool has_state_ = false;
};

/// NFSv4 on one connection.
class nfs4_client {
public:
  /// With NFSv4.0 if the server has it, and otherwise with a session.
  nfs4_client(nfs4_service& service, requester& via);
  /// With a session. Skips the case if the server has no NFSv4.1, or no backchannel when asked.
  nfs4_client(nfs4_service& service, requester& via, bool backchannel);

  /// Starts a COMPOUND whose current file is `name` in the scratch directory, or that directory.
  [[nodiscard]] compound start(const std::string& name = {});
  /// Reads a reply up to the first result that `start` did not cause.
  void skip_start(answer& got, bool named = true) const;
  /// Calls, and does `skip_start`.
  [[nodiscard]] answer call(const compound& request, const layout& plan = {}, bool named = true);

  /// Ends a COMPOUND with operations whose arguments and results show a shift in the stream.
  void add_tail(compound& request) const;
  void require_tail(answer& got) const;

  /// Opens a file. Returns the stateid of its read delegation, or nothing.
  [[nodiscard]] bytes open_with_delegation(const std::string& name);
  void return_delegation(const std::string& name, byte_view stateid);
  /// The results of the CB_SEQUENCE and CB_RECALL in a callback.
  [[nodiscard]] static bytes recall_results(byte_view callback);

private:
  friend class nfs4_service;
  void create_session(bool backchannel);
  void destroy_session();
  [[nodiscard]] compound bare();
  /// Reads a reply up to the first result that `bare` did not cause.
  void skip_bare(answer& got) const;
  [[nodiscard]] bytes find(const std::string& path);

  nfs4_service* service_;
  requester* via_;
  std::uint64_t client_id_ = 0;
  std::optional<nfs4::session_id> session_;
  std::uint32_t sequence_ = 0;
};

} // namespace rpcrdma::conform::server_mode
