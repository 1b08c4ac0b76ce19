// SPDX-License-Identifier: BSD-3-Clause
#include "ganesha/settings.hpp"

#include <CLI/CLI.hpp>

namespace rpcrdma::ganesha {

void add_settings(CLI::App& app, settings& config) {
  config.threads.threads = 4;
  cli::add_urls(app, "--listen", config.listen, "Where clients connect. Repeat it for more places")
      ->allow_extra_args(false)
      ->required();
  cli::add_max_connections(app, config.max_connections);
  cli::add_metrics(app, config.metrics);
  app.add_flag("--stats", config.stats, "Log the counters at exit");
  cli::add_transport_flags(app, config.transport);
  cli::add_thread_flags(app, config.threads);
  app.get_option("--verbose")->description("Put every connection event in Ganesha's log");
}

} // namespace rpcrdma::ganesha
