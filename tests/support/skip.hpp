// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string_view>

namespace rpcrdma::test {

/// Reports that the running case, or a part of it, cannot run here. The caller then leaves that
/// part out. CI fails on a reason that tests/expected-skips.txt does not list.
void skip(std::string_view reason);

} // namespace rpcrdma::test
