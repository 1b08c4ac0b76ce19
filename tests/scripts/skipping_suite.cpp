// SPDX-License-Identifier: BSD-3-Clause

// The suite that ./skips runs. tests/expected-skips.txt lists the first reason, and not the second.

#include "support/catch.hpp"

namespace rpcrdma::test {

TEST_CASE("expected") { skip("verbs, as RPCRDMA_TEST_DEVICE is not set"); }

TEST_CASE("unexpected") { skip("a tool is missing"); }

TEST_CASE("passes") { SUCCEED(); }

} // namespace rpcrdma::test
