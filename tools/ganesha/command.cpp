// SPDX-License-Identifier: BSD-3-Clause
#include "ganesha/command.hpp"

#include "ganesha/settings.hpp"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

namespace rpcrdma {
namespace ganesha {
namespace {

/// The module has the same place beside this program in a build and in an installation.
std::string module_path() {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string path = (program.parent_path() / RPCRDMA_GANESHA_MODULE).lexically_normal();
  if (!std::filesystem::exists(path))
    throw std::runtime_error(fmt::format(
        "{} is missing: install librpcrdma-ganesha, or build with libntirpc's headers", path));
  if (path.find_first_of(" :") != std::string::npos)
    throw std::runtime_error(
        fmt::format("cannot preload {}: LD_PRELOAD ends a path at a space or a colon", path));
  return path;
}

/// The options that were given, as a command line.
std::string given_options(const CLI::App& app) {
  std::string line;
  for (const CLI::Option* option : app.get_options())
    for (const std::string& value : option->nonpositional() ? option->results() : CLI::results_t())
      line += option->get_name() + (option->get_expected() == 0 ? " " : " \"" + value + "\" ");
  return line;
}

/// The usual limit of 8 MiB has room for only a few large calls. Ganesha gives up the capability
/// to raise it before the module starts. Without that capability here, the limit stays.
void lift_locked_memory_limit() {
  constexpr rlimit none{RLIM_INFINITY, RLIM_INFINITY};
  setrlimit(RLIMIT_MEMLOCK, &none);
}

// NOLINTBEGIN(concurrency-mt-unsafe): this program has one thread.
[[noreturn]] void run_with_module(const std::string& options, std::vector<std::string> command) {
  const char* const others = std::getenv("LD_PRELOAD");
  const std::string preload = (others != nullptr ? others + std::string(":") : "") + module_path();
  setenv("LD_PRELOAD", preload.c_str(), 1);
  setenv(options_variable, options.c_str(), 1);

  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments.front(), arguments.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + command.front());
}
// NOLINTEND(concurrency-mt-unsafe)

} // namespace
} // namespace ganesha

cli::action cli::declare_ganesha(CLI::App& app) {
  const auto config = std::make_shared<ganesha::settings>();
  const auto command = std::make_shared<std::vector<std::string>>();
  ganesha::add_settings(app, *config);
  app.add_option("command", *command, "After --, the command that starts ganesha.nfsd")
      ->type_name("WORD")
      ->required();

  return [&app, config, command]() -> int {
    for (const url& address : config->listen)
      if (address.scheme == scheme::tcp)
        throw exception(errc::bad_option, "--listen takes rdma:// or iwarp://. Ganesha's own "
                                          "configuration says where it listens on TCP");
    ganesha::lift_locked_memory_limit();
    ganesha::run_with_module(ganesha::given_options(app), *command);
  };
}

} // namespace rpcrdma
