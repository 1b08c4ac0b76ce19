// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/nfs/mount_client.hpp"
#include "common/nfs/xdr_message.hpp"

#include <nfs3.h>
#include <rpcrdma/rpcrdma.hpp>

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace nfs3 {

/// The server answered with this status.
struct status_error : std::runtime_error {
  status_error(const std::string& subject, std::uint32_t why);
  std::uint32_t status;
};

struct remote_file {
  file_handle handle;
  fattr3 attributes{};
};

/// Points into `handle`, for encoding.
inline nfs_fh3 as_fh(const file_handle& handle) {
  return {{static_cast<u_int>(handle.size()), const_cast<char*>(handle.data())}};
}

/// Makes SIGINT, SIGTERM and SIGHUP end the next `session::wait` with an exception.
void catch_interruptions();
void throw_if_interrupted();
/// From now on it takes two signals. For work that is better finished than given up.
void outlast_one_interruption();

/// NFS calls to one server, as this process's user. Every call is sent again after a lost
/// connection, so whoever makes one that is not idempotent allows for that.
class session {
public:
  using clock = std::chrono::steady_clock;
  /// Gets the results, after their status.
  using results_handler = std::function<void(decoder&)>;

  session(rpcrdma::context& context, const rpcrdma::url& server,
          rpcrdma::connection_options options, std::chrono::nanoseconds timeout);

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
  /// Throws unless the server's reply is as it should be.
  void expect(bool well_formed) const;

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
  };
  using slot = std::list<pending>::iterator;

  void send(slot which);
  void receive(slot which, const rpcrdma::error& failed, const rpcrdma::reply& answer);
  void abandon_calls();

  std::string name_;
  std::chrono::nanoseconds timeout_;
  std::vector<std::byte> credential_;
  std::list<pending> calls_;
  bool abandoning_ = false;
  bool cleaning_up_ = false;
  rpcrdma::engine engine_;
  rpcrdma::client client_;
};

} // namespace nfs3
