// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// How the library reports failure. Setting up throws an `exception`, and a call gives an `error`
/// to its handler.

#include <rpcrdma/export.h>

#include <string>
#include <system_error>
#include <utility>

namespace rpcrdma {

/// What went wrong. The numbers are stable, and later releases may add more.
enum class errc {
  // Setting up.
  bad_address = 1,    ///< A URL does not parse, or its host does not resolve.
  bad_option = 2,     ///< An option or argument is out of range.
  no_device = 3,      ///< No usable RDMA device has this address.
  no_route = 4,       ///< The peer cannot be reached.
  refused = 5,        ///< Nothing listens there, or the listener said no.
  address_in_use = 6, ///< The port is taken.
  no_memory = 7,      ///< The memory budget, or the locked-memory limit, is too small.
  unsupported = 8,    ///< The device cannot do what was asked.

  // The connection is lost.
  closed = 20,              ///< This side closed it.
  connection_lost = 21,     ///< The peer closed it, or the network broke.
  device_removed = 22,      ///< The device went away.
  access_violation = 23,    ///< One side used a wrong key, range or direction.
  protocol_violation = 24,  ///< The peer broke a rule that the connection cannot survive.
  fabric_failure = 25,      ///< The device or the kernel failed an operation.
  credentials_changed = 26, ///< The engine's thread changed identity.

  // One call is lost.
  timed_out = 40,      ///< The deadline passed. Also ends a slow handshake or a stalled peer.
  cancelled = 41,      ///< The caller gave the call up.
  too_large = 42,      ///< The message passes a limit, or the room that the peer offered.
  bad_message = 43,    ///< The application's message is not an RPC message.
  duplicate_xid = 44,  ///< Another call with this XID still awaits its reply.
  peer_version = 45,   ///< The peer answered ERR_VERS.
  peer_chunk = 46,     ///< The peer answered ERR_CHUNK.
  bad_reply = 47,      ///< The reply's chunks do not match its results.
  no_backchannel = 48, ///< This connection cannot carry a callback now.
};

/// Returns the category of `errc`, which tells a `std::error_code` of this library from others.
RPCRDMA_API const std::error_category& error_category() noexcept;

/// Turns an `errc` into a `std::error_code`. The standard library calls this when you compare or
/// assign the two.
inline std::error_code make_error_code(errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

} // namespace rpcrdma

namespace std {
/// Lets an `errc` convert to a `std::error_code`, so that `failure.code() == errc::refused` works.
template <> struct is_error_code_enum<rpcrdma::errc> : true_type {};
} // namespace std

namespace rpcrdma {

/// The outcome of an operation: a code to act on, and a line to show. It is a plain value, and
/// converts to false after a success.
class RPCRDMA_API error {
public:
  /// Makes the outcome that means success.
  error() noexcept = default;
  /// Makes a failure, whose `detail` is a line for a person to read.
  error(errc code, std::string detail, bool may_have_run = false) noexcept
      : detail_(std::move(detail)), code_(code), may_have_run_(may_have_run) {}

  /// True if the operation failed.
  explicit operator bool() const noexcept { return code_ != errc{}; }
  /// Compares the code alone, as in `failure == errc::timed_out`.
  bool operator==(errc code) const noexcept { return code_ == code; }

  /// Returns the `errc` as a standard code, which is 0 after a success.
  [[nodiscard]] std::error_code code() const noexcept {
    return *this ? make_error_code(code_) : std::error_code();
  }
  /// Returns a line that names the operation, the address or device, and the likely cause. Its
  /// wording may change between releases, so act on the code.
  [[nodiscard]] const std::string& detail() const noexcept { return detail_; }
  /// True if the failed call had been sent, so that the server may have carried it out.
  [[nodiscard]] bool may_have_run() const noexcept { return may_have_run_; }

private:
  std::string detail_;
  errc code_{};
  bool may_have_run_ = false;
};

/// Constructors and other calls that set something up throw this. Its `code()` is an `errc`.
class RPCRDMA_API exception : public std::system_error {
public:
  /// Wraps a failure, for example to throw the one that a handler was given.
  explicit exception(rpcrdma::error cause)
      : std::system_error(cause.code()), cause_(std::move(cause)) {}
  /// Makes an exception from a code and the line that `what()` will return.
  exception(errc code, std::string detail) : exception(rpcrdma::error(code, std::move(detail))) {}

  /// Returns the detail of the error, with nothing added. It lasts as long as the exception.
  [[nodiscard]] const char* what() const noexcept override { return cause_.detail().c_str(); }
  /// Returns the whole error, which also says whether a call may have run.
  [[nodiscard]] const rpcrdma::error& cause() const noexcept { return cause_; }

private:
  rpcrdma::error cause_;
};

} // namespace rpcrdma
