// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How a procedure fails.

#include <nfs3.h>

#include <cerrno>
#include <exception>

namespace nfs3 {

/// Ends a procedure with this status.
struct failure : std::exception {
  explicit failure(nfsstat3 why) noexcept : status(why) {}
  nfsstat3 status;
};

inline void require(bool condition, nfsstat3 otherwise) {
  if (!condition)
    throw failure(otherwise);
}

nfsstat3 status_of(int error_number) noexcept;

/// The result of a system call, unless that failed.
template <class T> T checked(T result) {
  if (result < 0)
    throw failure(status_of(errno));
  return result;
}

} // namespace nfs3
