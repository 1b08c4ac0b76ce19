// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The C++ API of librpcrdma. The NFS binding is in nfs.hpp, and the Boost.Asio layer in asio.hpp.

/// @namespace rpcrdma
/// The C++ API. A program makes one `context`, an `engine` for each thread that drives connections,
/// and on an engine a `client` or a `server`.
///
/// Where a comment says that a function throws an `errc`, it throws an `exception` with that code.

#include <rpcrdma/binding.hpp>
#include <rpcrdma/client.hpp>
#include <rpcrdma/server.hpp>
#include <rpcrdma/version.h>
