// SPDX-License-Identifier: BSD-3-Clause
#include "conform/case.hpp"

namespace rpcrdma::conform {

case_ended::case_ended(outcome how)
    : std::runtime_error(how.verdict == verdict::skipped
                             ? how.reason
                             : "expected " + how.expected + ", but got " + how.actual),
      result(std::move(how)) {}

void fail(std::string expected, std::string actual) {
  throw case_ended(
      {.verdict = verdict::failed, .expected = std::move(expected), .actual = std::move(actual)});
}

void skip(std::string reason) {
  throw case_ended({.verdict = verdict::skipped, .reason = std::move(reason)});
}

outcome judge(const std::function<void()>& body) {
  const auto start = std::chrono::steady_clock::now();
  outcome result;
  try {
    body();
  } catch (const case_ended& end) {
    result = end.result;
  }
  result.time = std::chrono::steady_clock::now() - start;
  return result;
}

const char* to_string(level which) noexcept { return which == level::must ? "MUST" : "SHOULD"; }

const char* to_string(verdict which) noexcept {
  if (which == verdict::passed)
    return "passed";
  return which == verdict::failed ? "failed" : "skipped";
}

} // namespace rpcrdma::conform
