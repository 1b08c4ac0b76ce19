// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "common/console.hpp"
#include "common/engine_group.hpp"
#include "posix/descriptor.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <fcntl.h>
#include <sched.h>

#include <atomic>
#include <csignal>
#include <stdexcept>
#include <thread>

using namespace rpcrdma;

namespace {

struct parsed_flags {
  cli::transport_flags transport;
  cli::thread_flags threads;
  std::vector<url> listen;
  int status = 0;
};

parsed_flags parse_flags(test::command words, const cli::action& act = [] { return 0; }) {
  words.insert(words.begin(), "program");
  std::vector<char*> argv;
  for (std::string& word : words)
    argv.push_back(word.data());
  parsed_flags flags;
  flags.status =
      cli::run("program", "", static_cast<int>(argv.size()), argv.data(), [&](CLI::App& app) {
        cli::add_transport_flags(app, flags.transport);
        cli::add_thread_flags(app, flags.threads);
        cli::add_urls(app, "--listen", flags.listen, "");
        return act;
      });
  return flags;
}

} // namespace

TEST_CASE("sizes take their ordinary spellings") {
  const auto [text, bytes] = GENERATE(table<std::string, std::size_t>({{"65536", 65536},
                                                                       {"64k", 65536},
                                                                       {"64K", 65536},
                                                                       {"64KB", 65536},
                                                                       {"64 KiB", 65536},
                                                                       {"0100k", 102400},
                                                                       {"0", 0},
                                                                       {"1MiB", 1048576},
                                                                       {"5g", 5368709120}}));
  CAPTURE(text);
  const parsed_flags flags = parse_flags({"--memory", text});
  CHECK(flags.status == 0);
  CHECK(flags.transport.context.memory == bytes);
}

TEST_CASE("a bad value is a usage error") {
  const auto words = GENERATE(values<test::command>({{"--memory", "-1"},
                                                     {"--memory", "4x"},
                                                     {"--memory", "k"},
                                                     {"--memory", ""},
                                                     {"--memory", "99999999999999999999"},
                                                     {"--memory", "99999999999999g"},
                                                     {"--credits", "-1"},
                                                     {"--tos", "256"},
                                                     {"--registration", "frwr"},
                                                     {"--threads", "0"},
                                                     {"--cpus", "100000"},
                                                     {"--listen", "http://host"},
                                                     {"--listen"},
                                                     {"--unknown"}}));
  CAPTURE(words);
  CHECK(parse_flags(words).status == 2);
}

TEST_CASE("each shared flag reaches its option") {
  const std::string cpu = std::to_string(sched_getcpu());
  const parsed_flags flags = parse_flags(
      {"--registration=window", "--inline=8k", "--credits=7", "--max-payload=2M",
       "--source=127.0.0.1", "--tos=96", "--crc", "--no-remote-invalidation", "--threads=3",
       "--cpus=" + cpu + ',' + cpu, "--poll", "--listen=iwarp://[::1]:5", "--listen=localhost"});
  REQUIRE(flags.status == 0);
  const connection_options& options = flags.transport.connection;
  CHECK(options.registration == registration::window);
  CHECK(options.inline_size == 8192);
  CHECK(options.credits == 7);
  CHECK(options.max_payload == 2097152);
  CHECK(options.source == "127.0.0.1");
  CHECK(options.tos == 96);
  CHECK(options.crc);
  CHECK_FALSE(options.remote_invalidation);
  CHECK(flags.threads.threads == 3);
  CHECK(flags.threads.cpus.size() == 2);
  CHECK(flags.threads.poll);
  REQUIRE(flags.listen.size() == 2);
  CHECK(flags.listen[0].port == 5);
  CHECK(flags.listen[1].host == "localhost");
}

TEST_CASE("an action's outcome becomes the exit status") {
  CHECK(parse_flags({}, [] { return 1; }).status == 1);
  CHECK(parse_flags({}, []() -> int { throw exception(errc::bad_option, "option"); }).status == 2);
  CHECK(parse_flags({}, []() -> int { throw exception(errc::refused, "refused"); }).status == 1);
  CHECK(parse_flags({}, []() -> int { throw std::runtime_error("other"); }).status == 1);
}

TEST_CASE("rpcrdma explains its usage") {
  const test::outcome help = test::run({"rpcrdma", "--help"});
  CHECK(help.status == 0);
  CHECK(help.out.find("ping") != std::string::npos);
  CHECK(test::run({"rpcrdma", "--version"}).out.starts_with("rpcrdma 0."));

  const auto [words, cause] = GENERATE(table<test::command, std::string>(
      {{{"rpcrdma"}, "subcommand"},
       {{"rpcrdma", "pong"}, "pong"},
       {{"rpcrdma", "\x1b[2J"}, "\\x1b[2J"},
       {{"rpcrdma", "ping"}, "url"},
       {{"rpcrdma", "ping", "iwarp://127.0.0.1:70000"}, "70000"},
       {{"rpcrdma", "ping", "iwarp://127.0.0.1", "-c", "0"}, "--count"},
       {{"rpcrdma", "ping", "iwarp://127.0.0.1", "-W", "nan"}, "--timeout"},
       {{"rpcrdma", "ping", "iwarp://127.0.0.1", "--inline", "1000"}, "inline"}}));
  const test::outcome result = test::run(words);
  CAPTURE(words, result.err);
  CHECK(result.status == 2);
  CHECK(result.out.empty());
  CHECK(result.err.starts_with("rpcrdma: "));
  CHECK(result.err.find(cause) != std::string::npos);
}

TEST_CASE("an error that names one of the library's options also names its flag") {
  const test::temporary_directory folder;
  const posix::descriptor saved(::dup(STDERR_FILENO));
  const posix::descriptor log(::creat((folder / "log").c_str(), 0600));
  ::dup2(log.get(), STDERR_FILENO);
  cli::say("raise context_options::memory, or lower connection_options::max_payload");
  ::dup2(saved.get(), STDERR_FILENO);
  CHECK(test::read_file(folder / "log") ==
        "test_tools: raise context_options::memory (--memory), or lower "
        "connection_options::max_payload (--max-payload)\n");
}

TEST_CASE("a peer's text stays text") {
  CHECK(cli::printable("caf\u00e9 \u65e5 \U0001f600") == "caf\u00e9 \u65e5 \U0001f600");
  CHECK(cli::printable(std::string_view("a\0\n\x7f", 4)) == R"(a\x00\x0a\x7f)");
  CHECK(cli::printable("\xc2\x9b") == R"(\xc2\x9b)");                 // A C1 control.
  CHECK(cli::printable("\xc0\xaf") == R"(\xc0\xaf)");                 // Overlong.
  CHECK(cli::printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");         // A surrogate.
  CHECK(cli::printable("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)"); // Past Unicode.
  CHECK(cli::printable("\xe2\x80\xa8") == R"(\xe2\x80\xa8)");         // A line separator.
  CHECK(cli::printable("\xe6\x97") == R"(\xe6\x97)");                 // Cut short.
}

TEST_CASE("an engine group runs each engine on a thread of its own, until a signal") {
  context owner;
  cli::engine_group group(owner, {.threads = 3, .cpus = {}});
  std::vector<std::thread::id> threads(3);
  std::atomic<int> waiting = 3;
  for (std::thread::id& thread : threads) {
    group.next()->post([&] {
      thread = std::this_thread::get_id();
      if (--waiting == 0)
        (void)std::raise(SIGTERM);
    });
  }
  group.run();
  CHECK(threads[0] == std::this_thread::get_id());
  CHECK(threads[1] != threads[0]);
  CHECK(threads[2] != threads[0]);
  CHECK(threads[2] != threads[1]);
}

TEST_CASE("an exception on any engine ends its group") {
  context owner;
  cli::engine_group group(owner, {.threads = 2, .cpus = {}});
  const std::vector<engine*> engines{group.next(), group.next()};
  engines[GENERATE(0U, 1U)]->post([] { throw std::range_error("handler"); });
  CHECK_THROWS_AS(group.run(), std::range_error);
}
