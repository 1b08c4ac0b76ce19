// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/nfs/interruption.hpp"
#include "common/nfs/mount_client.hpp"
#include "common/nfs/status.hpp"
#include "common/nfs/xdr_message.hpp"

#include <nfs3.h>
#include <rpcrdma/rpcrdma.hpp>

#include <array>
#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace nfs3 {

/// A call got no reply.
struct transport_error : std::runtime_error {
  using runtime_error::runtime_error;
};
/// The server does not have this version of NFS.
struct version_error : std::runtime_error {
  using runtime_error::runtime_error;
};

struct remote_file {
  file_handle handle;
  fattr3 attributes{};
};

/// Points into `handle`, for encoding.
inline nfs_fh3 as_fh(const file_handle& handle) {
  return {{static_cast<u_int>(handle.size()), const_cast<char*>(handle.data())}};
}

struct session_options {
  rpcrdma::client_options client; ///< The session adds the binding, and asks for a reserved port.
  std::chrono::nanoseconds timeout;
  std::uint32_t version = NFS_V3; ///< With 4, calls go by `exchange` or `start_call`.
  /// A `wait` is not interrupted before it has lasted this long, so that a quick call has a known
  /// end.
  std::chrono::nanoseconds patience{0};
};

/// NFS calls to one server, as this process's user. Every call is sent again if the client
/// reconnects, so whoever makes one that is not idempotent allows for that.
class session {
public:
  using clock = std::chrono::steady_clock;
  /// Gets the results, after their status.
  using results_handler = std::function<void(decoder&)>;

  session(rpcrdma::engine& engine, const rpcrdma::url& server, session_options options);

  /// The server's URL, for messages.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Starts a call. `arguments` may run again, if the server asks for the call to come later. Any
  /// other failure, and whatever `on_results` throws, comes out of `wait`.
  void start(std::uint32_t procedure, std::function<void(rpcrdma::message&)> arguments,
             results_handler on_results, rpcrdma::buffer placed_result = {});
  /// Runs until no call is left. If it throws, none is left either.
  void wait();
  /// Gives up what is in flight. From now on calls get a short time, and are not interrupted.
  void begin_cleaning_up();

  /// Makes one call, and waits.
  template <class Arguments>
  void call(
      std::uint32_t procedure, xdr_routine<Arguments> routine, const Arguments& arguments,
      results_handler on_results = [](decoder&) {}) {
    start(
        procedure, [&](rpcrdma::message& out) { encode(out, routine, arguments); },
        std::move(on_results));
    wait();
  }
  /// The same, but `on_results` gets all of the results, whatever their status.
  void exchange(std::uint32_t procedure, std::function<void(rpcrdma::message&)> arguments,
                results_handler on_results);
  /// Throws unless the server's reply is as it should be.
  void expect(bool well_formed) const;

  // For a caller that keeps track of its own calls.
  [[nodiscard]] rpcrdma::client& client() noexcept { return client_; }
  [[nodiscard]] rpcrdma::message start_call(std::uint32_t procedure);
  /// Throws unless the server ran the call.
  void require_reply(const rpcrdma::error& failed, const rpcrdma::reply& answer) const;

  /// How many calls of a procedure have been started.
  [[nodiscard]] std::uint64_t count_of(std::uint32_t procedure) const {
    return counts_.at(procedure);
  }

  fattr3 attributes_of(const file_handle& file);
  std::optional<remote_file> lookup(const file_handle& directory, std::string entry);
  std::string link_target(const file_handle& link);
  FSINFO3resok limits_of(const file_handle& file);

private:
  struct pending {
    std::uint32_t procedure;
    std::function<void(rpcrdma::message&)> arguments;
    results_handler on_results;
    rpcrdma::buffer placed_result;
    clock::time_point deadline;
    std::optional<clock::time_point> send_at; ///< Empty while it is in flight.
    rpcrdma::call_id id{};
    bool takes_any_status = false;
  };
  using slot = std::list<pending>::iterator;

  void send(slot which);
  void receive(slot which, const rpcrdma::error& failed, const rpcrdma::reply& answer);
  void abandon_calls();

  std::string name_;
  std::chrono::nanoseconds timeout_;
  std::uint32_t version_;
  std::chrono::nanoseconds patience_;
  std::array<std::uint64_t, NFSPROC3_COMMIT + 1> counts_{};
  std::vector<std::byte> credential_;
  std::list<pending> calls_;
  bool abandoning_ = false;
  bool cleaning_up_ = false;
  rpcrdma::engine& engine_;
  rpcrdma::client client_;
};

} // namespace nfs3
