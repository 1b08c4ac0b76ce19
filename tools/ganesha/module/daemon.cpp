// SPDX-License-Identifier: BSD-3-Clause
#include "ganesha/module/daemon.hpp"

#include "common/console.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are Ganesha's names.
extern "C" {
[[gnu::weak, gnu::format(printf, 6, 7)]] void
DisplayLogComponentLevel(int component, const char* file, int line, const char* function, int level,
                         const char* format, ...);
[[gnu::weak]] void nfs_init_wait();
}
// NOLINTEND(readability-identifier-naming)

namespace rpcrdma::ganesha {

bool is_in_ganesha() noexcept {
  return DisplayLogComponentLevel != nullptr && nfs_init_wait != nullptr;
}

void log(log_level level, std::string_view line) {
  constexpr int component_all = 0;
  constexpr int warn = 4;
  constexpr int event = 5;
  DisplayLogComponentLevel(component_all, "librpcrdma", 0, "librpcrdma",
                           level >= log_level::warning ? warn : event, "%s",
                           cli::printable(line).c_str());
}

void wait_for_ganesha() noexcept { nfs_init_wait(); }

} // namespace rpcrdma::ganesha
