// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rpcrdma::doctor {

enum class verdict {
  ok,
  note,    ///< Worth knowing. It does not change the exit status.
  finding, ///< Something is wrong.
  skipped, ///< A step after the one that failed, or a trial of what the device lacks.
};

struct entry {
  doctor::verdict verdict = verdict::skipped;
  std::string check;
  std::string text{}; ///< The cause, in a finding.
  std::string fix{};  ///< A shell command. Every finding has one.
};

/// One line of a self-test's account of the machine.
struct fact {
  std::string name;
  std::string value;
};

struct report {
  std::vector<entry> checks{}; ///< Of this machine.
  std::vector<entry> steps{};  ///< Towards a server.
  std::vector<fact> facts{};   ///< Only a self-test has them.
  /// A step is still blocked in the resolver or the kernel, on a thread of its own. The process
  /// has to end without running destructors.
  bool abandoned = false;

  void ok(std::string_view check, std::string text);
  void note(std::string_view check, std::string text, std::string fix = {});
  void finding(std::string_view check, std::string cause, std::string fix);
  /// A finding if it `matters`, and otherwise a note.
  void remark(bool matters, std::string_view check, std::string cause, std::string fix);

  /// Among the checks and the steps.
  [[nodiscard]] std::vector<entry> all(verdict wanted) const;
};

/// `text` as one word of a shell command, in printable characters.
[[nodiscard]] std::string shell_word(std::string_view text);

void print_text(const report& results);
void print_json(const report& results);

} // namespace rpcrdma::doctor
