// SPDX-License-Identifier: BSD-3-Clause

// The main() of every suite, and its report of what was skipped. Catch2 2 knows nothing of skips,
// and SKIP() of Catch2 3 cannot leave out only a part of a case, so the suites count their own.

#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <set>
#include <string>

namespace {

#if __has_include(<catch2/catch_all.hpp>)
using listener_base = Catch::EventListenerBase;
#else
using listener_base = Catch::TestEventListenerBase;
#endif

struct progress {
  std::string running_case;
  std::set<std::string> skips;
  bool checked_something = false;
};

progress& this_run() {
  static progress only;
  return only;
}

class progress_listener : public listener_base {
public:
  using listener_base::listener_base;

  void testCaseStarting(const Catch::TestCaseInfo& info) override {
    this_run().running_case = info.name;
  }
  void testRunEnded(const Catch::TestRunStats& stats) override {
    this_run().checked_something = stats.totals.assertions.total() != 0;
  }
};

} // namespace

CATCH_REGISTER_LISTENER(progress_listener)

void rpcrdma::test::skip(std::string_view reason) {
  const std::string line = std::string(reason) + " (in \"" + this_run().running_case + "\")";
  if (!this_run().skips.insert(line).second)
    return;
  std::cout << "skipped: " << line << '\n';
  // CTest and the lab hide the output of a suite that passes, so they collect skips in this file.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  if (const char* list = std::getenv("RPCRDMA_TEST_SKIPS"))
    if (!(std::ofstream(list, std::ios::app) << line + '\n' << std::flush))
      FAIL("cannot add a skip to " << list);
}

int main(int argc, char** argv) {
  const int status = Catch::Session().run(argc, argv);
  if (!this_run().skips.empty()) {
    std::cout << "Skipped, and so not passed: " << this_run().skips.size() << '\n';
    if (status == 0 && !this_run().checked_something)
      std::cout << "Nothing was checked: every case was skipped\n";
  }
  return status;
}
