// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"

#include "common/console.hpp"

#include <CLI/CLI.hpp>

#include <sched.h>

#include <charconv>
#include <cstdlib>
#include <map>

namespace rpcrdma::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

auto log_from(log_level least) {
  return [least](log_level level, std::string_view line) {
    if (level >= least)
      say(line);
  };
}

url parse_url(const std::string& option, const std::string& text) {
  try {
    return {text};
  } catch (const exception& failure) {
    throw CLI::ValidationError(option, failure.what());
  }
}

/// CLI11 would wrap a negative size around, cap a huge one, and read 010 as octal.
std::string require_decimal(std::string& text) {
  std::size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [unit, failure] = std::from_chars(text.data(), end, number);
  if (failure != std::errc{})
    return '"' + text + "\" is not a size, such as 4096, 4k or 1MiB";
  text = std::to_string(number).append(unit, end);
  return {};
}

CLI::Option* taking_sizes(CLI::Option* option) {
  // The transform that is added last runs first.
  return option->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->transform(CLI::Validator(require_decimal, ""))
      ->type_name("SIZE")
      ->capture_default_str();
}

/// CLI::Range lets "nan" through.
std::string require_timeout(const std::string& text) {
  const double seconds = std::strtod(text.c_str(), nullptr);
  return seconds > 0 && seconds <= 3600 ? "" : text + " is not above 0 and at most 3600";
}

std::string require_usable_cpu(const std::string& text) {
  cpu_set_t usable{};
  sched_getaffinity(0, sizeof usable, &usable);
  unsigned cpu = 0;
  const bool found = CLI::detail::lexical_cast(text, cpu) && CPU_ISSET(cpu, &usable);
  return found ? "" : "this process cannot run on CPU " + text;
}

} // namespace

void add_transport_flags(CLI::App& app, transport_flags& flags) {
  connection_options& connection = flags.connection;
  flags.context.log = log_from(log_level::warning);
  const std::string heading = "Transport";

  const std::map<std::string, registration> modes{{"auto", registration::automatic},
                                                  {"window", registration::window},
                                                  {"region", registration::region}};
  app.add_option_function<std::string>(
         "--registration",
         [&connection, modes](const std::string& mode) {
           connection.registration = modes.at(mode);
         },
         "How a call's memory is opened to the peer")
      ->check(CLI::IsMember(modes))
      ->default_str("auto")
      ->group(heading);
  add_size(app, "--inline", connection.inline_size, "The longest Send: 1k to 256k, in steps of 1k")
      ->group(heading);
  app.add_option("--credits", connection.credits, "Calls in flight on a connection: 2 to 1024")
      ->capture_default_str()
      ->group(heading);
  add_size(app, "--memory", flags.context.memory,
           "The memory budget; with 0 it is 256MiB, and follows the locked-memory limit")
      ->group(heading);
  add_size(app, "--max-payload", connection.max_payload, "The longest payload, up to 16MiB")
      ->group(heading);
  app.add_option("--source", connection.source, "The local address to connect from")
      ->type_name("HOST[:PORT]")
      ->group(heading);
  app.add_option_function<unsigned>(
         "--tos", [&connection](unsigned tos) { connection.tos = static_cast<std::uint8_t>(tos); },
         "The IP type of service, or RoCE traffic class")
      ->check(CLI::Range(0, 255))
      ->group(heading);
  app.add_flag("--crc", connection.crc, "Ask for MPA CRCs on iwarp://")->group(heading);
  app.add_flag_callback(
         "--no-remote-invalidation", [&connection] { connection.remote_invalidation = false; },
         "Do not use Send with Invalidate")
      ->group(heading);
  app.add_flag_callback(
         "-v,--verbose", [&flags] { flags.context.log = log_from(log_level::debug); },
         "Log every connection event to standard error")
      ->group(heading);
}

void add_thread_flags(CLI::App& app, thread_flags& flags) {
  const std::string heading = "Threads";
  app.add_option("--threads", flags.threads, "How many threads share the connections")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str()
      ->group(heading);
  app.add_option("--cpus", flags.cpus, "Pin the threads to these CPUs, in turn: 0,2,4")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(require_usable_cpu)
      ->group(heading);
  app.add_flag("--poll", flags.poll, "Spin instead of sleeping")->group(heading);
}

CLI::Option* add_size(CLI::App& app, const std::string& name, std::size_t& size,
                      const std::string& help) {
  return taking_sizes(app.add_option(name, size, help));
}

CLI::Option* add_sizes(CLI::App& app, const std::string& name, std::vector<std::size_t>& sizes,
                       const std::string& help) {
  return taking_sizes(app.add_option(name, sizes, help));
}

CLI::Option* add_timeout(CLI::App& app, double& seconds, const std::string& help) {
  return app.add_option("-W,--timeout", seconds, help)
      ->check(require_timeout)
      ->capture_default_str();
}

CLI::Option* add_url(CLI::App& app, const std::string& name, url& address,
                     const std::string& help) {
  const auto store = [name, &address](const std::string& text) { address = parse_url(name, text); };
  return app.add_option_function<std::string>(name, store, help)->type_name("URL");
}

CLI::Option* add_urls(CLI::App& app, const std::string& name, std::vector<url>& addresses,
                      const std::string& help) {
  const auto store = [name, &addresses](const std::vector<std::string>& texts) {
    addresses.clear();
    for (const std::string& text : texts)
      addresses.push_back(parse_url(name, text));
  };
  return app.add_option_function<std::vector<std::string>>(name, store, help)->type_name("URL");
}

action add_subcommands(CLI::App& app, const std::vector<subcommand>& choices) {
  // With a minimum of one, CLI11 would not name a subcommand that is misspelt.
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, action> actions;
  for (const subcommand& choice : choices) {
    CLI::App* command = app.add_subcommand(choice.name, choice.description);
    actions[command] = choice.declare(*command);
  }
  return [&app, actions] {
    if (app.get_subcommands().empty())
      throw CLI::RequiredError::Subcommand(1);
    return actions.at(app.get_subcommands().front())();
  };
}

int run(const std::string& name, const std::string& description, int argc, char** argv,
        const std::function<action(CLI::App&)>& declare) {
  try {
    CLI::App app(description, name);
    app.set_version_flag("--version", name + " " RPCRDMA_PROJECT_VERSION);
    const action act = declare(app);
    try {
      app.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app.exit(request);
    }
    const int status = act();
    flush_output();
    return status;
  } catch (const CLI::ParseError& failure) {
    say(std::string(failure.what()) + " (see --help)");
    return usage_status;
  } catch (const exception& failure) {
    say(failure.what());
    return failure.cause() == errc::bad_option ? usage_status : failure_status;
  } catch (const std::exception& failure) {
    say(failure.what());
    return failure_status;
  }
}

} // namespace rpcrdma::cli
