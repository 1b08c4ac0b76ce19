// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/command.hpp"

#include "common/console.hpp"
#include "doctor/checks.hpp"
#include "doctor/steps.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <CLI/CLI.hpp>

#include <cstdlib>

namespace rpcrdma::cli {
namespace {

struct doctor_flags {
  doctor::target goal;
  double timeout = 5;
  bool json = false;
};

int run_doctor(doctor_flags flags) {
  doctor::target& goal = flags.goal;
  const bool has_url = !goal.server.host.empty();
  if (goal.server.scheme == scheme::tcp)
    throw CLI::ValidationError("url", "tcp:// is not an RDMA fabric: use rdma:// or iwarp://");
  check_options(goal.transport.connection);
  const context budget_is_valid(goal.transport.context);
  goal.limit =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(flags.timeout));

  const doctor::machine host = doctor::this_machine(goal.limit);
  doctor::report results;
  if (goal.server.scheme == scheme::rdma)
    results = doctor::examine(host, goal.transport.connection);
  doctor::walk_result walked;
  if (has_url)
    walked = doctor::walk_to(goal, host);
  results.steps = walked.steps;

  (flags.json ? doctor::print_json : doctor::print_text)(results);
  const int status = results.all(doctor::verdict::finding).empty() ? 0 : 1;
  if (walked.abandoned) {
    flush_output();
    std::_Exit(status);
  }
  return status;
}

} // namespace

action declare_doctor(CLI::App& app) {
  const auto flags = std::make_shared<doctor_flags>();
  doctor::target& goal = flags->goal;
  add_url(app, "url", goal.server, "Also go step by step to this rdma:// or iwarp:// server");
  add_timeout(app, flags->timeout, "Seconds to wait for each step");
  app.add_option("--program", goal.program, "The RPC program to call; the default is NFS")
      ->transform(whole_number(0, UINT32_MAX))
      ->capture_default_str();
  app.add_option("--program-version", goal.version, "Its version")
      ->transform(whole_number(0, UINT32_MAX))
      ->capture_default_str();
  app.add_flag("--json", flags->json, "Print the result as JSON");
  add_transport_flags(app, goal.transport);
  return [flags] { return run_doctor(*flags); };
}

} // namespace rpcrdma::cli
