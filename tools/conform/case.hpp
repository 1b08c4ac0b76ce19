// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a case is, and how it ends.

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace rpcrdma::conform {

/// A rule that its RFC states with no keyword counts as `must`.
enum class level { must, should };

struct case_info {
  std::string id;      ///< Never changes: "RFC.topic.name", such as "8166.error.bad-version".
  std::string section; ///< "RFC 8166 4.5.1".
  conform::level level = level::must;
  std::vector<std::string> requirements; ///< Rows of docs/requirements.md: "8166-45".
  std::string rule;                      ///< What the peer has to do, in one sentence.
  bool dangerous = false;                ///< Known to crash a peer, so it runs only on request.
};

enum class verdict { passed, failed, skipped };

/// Its texts may hold a peer's bytes and several lines. Reporters make them safe to show.
struct outcome {
  conform::verdict verdict = verdict::passed;
  std::string expected{};              ///< Of a failure.
  std::string actual{};                ///< Of a failure.
  std::string reason{};                ///< Of a skip; of a pass, which reading the peer took.
  std::vector<std::string> messages{}; ///< Of a failure: the last Sends each way, decoded.
  std::chrono::duration<double> time{};
};

/// What `fail` and `skip` throw.
class case_ended : public std::runtime_error {
public:
  explicit case_ended(outcome how);
  outcome result;
};

[[noreturn]] void fail(std::string expected, std::string actual);
[[noreturn]] void skip(std::string reason);

/// Runs and times a case's body. It has passed if it returns. Other exceptions pass through.
[[nodiscard]] outcome judge(const std::function<void()>& body);

[[nodiscard]] const char* to_string(level which) noexcept;
[[nodiscard]] const char* to_string(verdict which) noexcept;

} // namespace rpcrdma::conform
