// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The C++ API of librpcrdma. The NFS binding is in nfs.hpp, and the Boost.Asio layer in asio.hpp.

#include <rpcrdma/binding.hpp>
#include <rpcrdma/client.hpp>
#include <rpcrdma/server.hpp>
