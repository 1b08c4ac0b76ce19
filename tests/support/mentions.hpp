// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/catch.hpp"

#include <rpcrdma/error.hpp>

#include <string_view>

namespace rpcrdma::test {

/// If the check fails, it shows the error's whole text.
inline bool mentions(const error& failure, std::string_view words) {
  UNSCOPED_INFO(failure.detail());
  return failure.detail().find(words) != std::string::npos;
}

} // namespace rpcrdma::test
