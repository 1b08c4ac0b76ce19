// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/command.hpp"

#include "common/console.hpp"
#include "doctor/checks.hpp"
#include "doctor/self_test.hpp"
#include "doctor/steps.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <CLI/CLI.hpp>

#include <cstdlib>

namespace rpcrdma::cli {
namespace {

struct doctor_flags {
  doctor::target goal;
  std::optional<url> self_test;
  double timeout = 5;
  bool json = false;
};

void require_rdma(const char* option, const url& address) {
  if (address.scheme == scheme::tcp)
    throw CLI::ValidationError(option, "tcp:// is not an RDMA fabric: use rdma:// or iwarp://");
}

/// A server may hold the default port, so without one in the text any free port is taken.
url self_test_address(std::string text) {
  try {
    url address(text);
    require_rdma("--self-test", address);
    text.resize(text.size() - address.path.size());
    if (!host_and_port(text.substr(text.rfind('/') + 1)).second)
      address.port = 0;
    return address;
  } catch (const exception& failure) {
    throw CLI::ValidationError("--self-test", failure.what());
  }
}

doctor::report diagnose(const doctor_flags& flags) {
  const doctor::target& goal = flags.goal;
  const doctor::machine host = doctor::this_machine(goal.limit);
  if (flags.self_test)
    return doctor::self_test({*flags.self_test, goal.transport.context, goal.limit},
                             goal.transport.connection, host);
  doctor::report results;
  if (goal.server.scheme == scheme::rdma)
    results = doctor::examine(host, goal.transport.connection);
  if (!goal.server.host.empty())
    doctor::walk_to(goal, host, results);
  return results;
}

int run_doctor(doctor_flags flags) {
  doctor::target& goal = flags.goal;
  require_rdma("url", goal.server);
  check_options(goal.transport.connection);
  const context budget_is_valid(goal.transport.context);
  goal.limit =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(flags.timeout));

  const doctor::report results = diagnose(flags);
  (flags.json ? doctor::print_json : doctor::print_text)(results);
  const int status = results.all(doctor::verdict::finding).empty() ? 0 : 1;
  if (results.abandoned) {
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
  CLI::Option* self_test =
      app.add_option_function<std::string>(
             "--self-test",
             [&address = flags->self_test](const std::string& text) {
               address = self_test_address(text);
             },
             "Instead, test the device that has this local address, and print a report")
          ->type_name("URL");
  add_timeout(app, flags->timeout, "Seconds to wait for each step");
  app.add_option("--program", goal.program, "The RPC program to call; the default is NFS")
      ->transform(whole_number(0, UINT32_MAX))
      ->capture_default_str();
  app.add_option("--program-version", goal.version, "Its version")
      ->transform(whole_number(0, UINT32_MAX))
      ->capture_default_str();
  app.add_flag("--json", flags->json, "Print the result as JSON");
  add_transport_flags(app, goal.transport);
  // The self-test is its own server, and tries every mode.
  for (const char* other : {"url", "--program", "--program-version", "--source", "--registration",
                            "--no-remote-invalidation"})
    self_test->excludes(other);
  return [flags] { return run_doctor(*flags); };
}

} // namespace rpcrdma::cli
