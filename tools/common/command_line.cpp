// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"

#include "common/console.hpp"
#include "common/help/formatter.hpp"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>

namespace rpcrdma::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr std::uint64_t kibibyte = 1024;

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

url metrics_address(const std::string& given) {
  std::string text = given;
  if (text.starts_with("http://"))
    text = text.substr(7, text.find('/', 7) - 7);
  if (text.find_first_not_of("0123456789") == std::string::npos)
    text.insert(0, 1, ':');
  if (text.starts_with(':'))
    text.insert(0, "127.0.0.1");
  try {
    if (const auto [address, has_port] = host_and_port(text); has_port)
      return address;
  } catch (const exception&) { // NOLINT(bugprone-empty-catch): the complaint below says it better.
  }
  throw exception(errc::bad_option, fmt::format("--metrics {}: expected HOST:PORT or PORT", given));
}

/// CLI11 would wrap a negative size around, cap a huge one, and read 010 as octal.
std::string require_decimal(std::string& text) {
  std::size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [unit, failure] = std::from_chars(text.data(), end, number);
  if (failure != std::errc{})
    return '"' + text + "\" is not a size, such as 4096, 4k or 1MiB";
  if (unit != end && *unit == '.')
    return '"' + text + "\" has a fraction: use a smaller unit, as in 1536k for 1.5M";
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

std::string require_budget(const std::string& text) {
  const std::uint64_t size = std::strtoull(text.c_str(), nullptr, 10);
  constexpr std::uint64_t least = 64 * kibibyte;
  constexpr std::uint64_t most = std::uint64_t{1} << 46U; // Half of what x86-64 can map.
  return size == 0 || (size >= least && size <= most)
             ? ""
             : fmt::format("{} is neither 0 nor a size from {} to {}", text, least, most);
}

void add_peer_timeout(CLI::App& app, std::chrono::milliseconds& timeout,
                      const std::string& heading) {
  using seconds = std::chrono::duration<double>;
  const auto store = [&timeout](const std::string& text) {
    timeout = text == "never"
                  ? std::chrono::milliseconds::max()
                  : std::chrono::round<std::chrono::milliseconds>(seconds(std::stod(text)));
  };
  app.add_option_function<std::string>(
         "--peer-timeout", store,
         "Close a connection whose peer's host has stopped answering: 1 to 86400, or never")
      ->check([](const std::string& text) {
        return text == "never" ? "" : real_number(1, 86'400)(text);
      })
      ->type_name("SECONDS")
      ->default_str(fmt::format("{:g}", seconds(timeout).count()))
      ->group(heading);
}

std::string require_usable_cpu(const std::string& text) {
  cpu_set_t usable{};
  sched_getaffinity(0, sizeof usable, &usable);
  unsigned cpu = 0;
  const bool found = CLI::detail::lexical_cast(text, cpu) && CPU_ISSET(cpu, &usable);
  return found ? "" : "this process cannot run on CPU " + text;
}

/// If the program was started with a standard descriptor closed, the next file or socket would get
/// its number, and with it our messages. What takes its place fails in the same way as a closed
/// one.
void reserve_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::fcntl(number, F_GETFD) < 0)
      ::open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY); // NOLINT(*-cloexec-open)
}

int parse_and_act(const std::string& name, const std::string& description, int argc, char** argv,
                  const std::function<action(CLI::App&)>& declare) {
  try {
    CLI::App app(description, name);
    app.formatter(std::make_shared<help_formatter>()); // Subcommands inherit it.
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
      ->check(whole_number(kibibyte, 256 * kibibyte).description(""))
      ->group(heading);
  app.add_option("--credits", connection.credits, "Calls in flight on a connection")
      ->transform(whole_number(2, 1024))
      ->capture_default_str()
      ->group(heading);
  add_size(app, "--memory", flags.context.memory,
           "The memory budget; with 0 it is 256MiB, and follows the locked-memory limit")
      ->check(require_budget)
      ->group(heading);
  add_size(app, "--max-payload", connection.max_payload, "The longest payload: 1k to 16MiB")
      ->check(whole_number(kibibyte, 16 * kibibyte * kibibyte).description(""))
      ->group(heading);
  app.add_option("--source", connection.source, "The local address to connect from")
      ->type_name("HOST[:PORT]")
      ->group(heading);
  app.add_option_function<unsigned>(
         "--tos", [&connection](unsigned tos) { connection.tos = static_cast<std::uint8_t>(tos); },
         "The IP type of service, or RoCE traffic class")
      ->transform(whole_number(0, 255))
      ->group(heading);
  app.add_flag("--crc", connection.crc, "On iwarp://, use MPA CRCs even on loopback")
      ->group(heading);
  add_peer_timeout(app, connection.peer_timeout, heading);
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
      ->transform(whole_number(1, 1024))
      ->capture_default_str()
      ->group(heading);
  app.add_option("--cpus", flags.cpus, "Pin the threads to these CPUs, in turn: 0,2,4")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(whole_number(0, CPU_SETSIZE - 1).description(""))
      ->check(require_usable_cpu)
      ->group(heading);
  app.add_flag("--poll", flags.poll, "Spin instead of sleeping")->group(heading);
}

bool admission_flags::admits(const endpoint& peer, std::size_t open) const {
  const bool is_allowed = allowed.admits(peer);
  if (is_allowed && open < max_connections)
    return true;
  say_refused(peer, is_allowed ? "--max-connections is reached" : "not in --allow");
  return false;
}

void add_admission_flags(CLI::App& app, admission_flags& flags) {
  app.add_option_function<std::vector<std::string>>(
         "--allow",
         [&flags](const std::vector<std::string>& ranges) { flags.allowed = allow_list(ranges); },
         "Who may connect. Required, except on loopback")
      ->type_name("CIDR")
      ->delimiter(',');
  add_max_connections(app, flags.max_connections);
}

void add_max_connections(CLI::App& app, std::size_t& most) {
  app.add_option("--max-connections", most, "Turn further clients away")
      ->transform(whole_number(1, kibibyte * kibibyte))
      ->capture_default_str();
}

CLI::Validator whole_number(std::uint64_t least, std::uint64_t most) {
  const auto convert = [least, most](std::string& text) -> std::string {
    const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
    const char* const end = text.data() + text.size();
    std::uint64_t number = 0;
    const auto [stop, failure] =
        std::from_chars(text.data() + (is_hex ? 2 : 0), end, number, is_hex ? 16 : 10);
    if (failure != std::errc{} || stop != end || number < least || number > most)
      return fmt::format("\"{}\" is not a whole number from {} to {}", text, least, most);
    text = std::to_string(number);
    return {};
  };
  return {convert, fmt::format("N in [{} - {}]", least, most)}; // As `help_formatter` reads it.
}

CLI::Validator real_number(double least, double most) {
  const auto check = [least, most](const std::string& text) -> std::string {
    char* stop = nullptr;
    const double number = std::strtod(text.c_str(), &stop);
    if (!text.empty() && *stop == '\0' && number >= least && number <= most)
      return {};
    return fmt::format("\"{}\" is not a number from {} to {}", text, least, most);
  };
  return {check, ""};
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
      ->check(real_number(0.001, 3600))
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

void add_metrics(CLI::App& app, std::optional<url>& address) {
  app.add_option_function<std::string>(
         "--metrics", [&address](const std::string& text) { address = metrics_address(text); },
         "Serve the counters over HTTP, for Prometheus")
      ->type_name("ADDRESS");
}

std::pair<url, bool> host_and_port(const std::string& text) {
  const bool bare_ipv6 = !text.starts_with('[') && std::ranges::count(text, ':') > 1;
  const std::size_t colon = text.rfind(':');
  const bool has_port = !bare_ipv6 && colon != std::string::npos && !text.ends_with(']');
  const std::string authority = bare_ipv6 ? "[" + text + "]" : text;
  return {url("tcp://" + authority + (has_port ? "" : ":0")), has_port};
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
  reserve_standard_descriptors();
  const int status = parse_and_act(name, description, argc, argv, declare);
  finish_background_output();
  return status;
}

} // namespace rpcrdma::cli
