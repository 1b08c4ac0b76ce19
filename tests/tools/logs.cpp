// SPDX-License-Identifier: BSD-3-Clause
// A server goes on serving whatever becomes of its standard output and standard error.

#include "common/background_writer.hpp"
#include "posix/descriptor.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

using namespace rpcrdma;

namespace {

/// A pipe of one page. Programs that the test starts inherit its writing end.
struct small_pipe {
  small_pipe() {
    std::array<int, 2> ends{};
    REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
    reading = posix::descriptor(ends[0]);
    writing = posix::descriptor(ends[1]);
    REQUIRE(::fcntl(writing.get(), F_SETFD, 0) == 0);
    size = static_cast<std::size_t>(::fcntl(writing.get(), F_SETPIPE_SZ, 1));
  }

  void fill() const {
    REQUIRE(::write(writing.get(), std::string(size, '.').data(), size) ==
            static_cast<ssize_t>(size));
  }

  posix::descriptor reading;
  posix::descriptor writing;
  std::size_t size = 0;
};

} // namespace

TEST_CASE("a server outlives a reader of its output that goes, or stops reading") {
  // Without its output a server cannot tell its port. This one keeps the port from other tests, and
  // the server under test takes it on another address.
  const test::server_process backend({"rpcrdma-bench", "serve", "--listen", "tcp://127.0.0.1:0"});
  const std::string address = "iwarp://127.0.7.1:" + std::to_string(url(backend.url()).port);
  const test::temporary_directory folder;
  const std::vector<std::string> programs{"rpcrdma gateway --to " + backend.url(),
                                          "rpcrdma-bench serve",
                                          "nfs3_server --mount-port 0 --export " + folder.path()};
  const std::string& program = programs.at(GENERATE(0U, 1U, 2U));
  const std::string reader = GENERATE("gone", "stopped", "never there");
  CAPTURE(program, reader);

  small_pipe output;
  output.fill();
  if (reader == "gone")
    output.reading = {};
  const std::string target = reader == "never there" ? "-" : std::to_string(output.writing.get());
  test::process server({"/bin/bash", "-c",
                        "exec \"$0\"/" + program + " -v --stats --listen " + address + " >&" +
                            target + " 2>&" + target,
                        RPCRDMA_BIN_DIR});

  const test::command ping{"rpcrdma", "ping", address, "--count", "1"};
  const auto deadline = std::chrono::steady_clock::now() + test::default_limit;
  while (test::run(ping).status != 0)
    REQUIRE(std::chrono::steady_clock::now() < deadline);
  CHECK(test::run(ping).status == 0);
  CHECK((::fcntl(output.writing.get(), F_GETFL) & O_NONBLOCK) == 0);
  CHECK(server.stop().status == 0);
}

TEST_CASE("lines that a reader leaves no room for are dropped, counted, and reported to it") {
  const small_pipe output;
  output.fill();
  cli::background_writer& writer = cli::background_writer::start(output.writing.get());
  const std::string line = std::string(1023, 'x') + '\n';
  constexpr std::size_t kept = cli::background_writer::capacity / 1024;
  for (std::size_t count = 0; count < kept + 7; ++count)
    writer.write(line);
  CHECK(writer.dropped() == 7);

  std::string received;
  while (!received.ends_with("here\n")) {
    std::array<char, 4096> piece{};
    const ssize_t count = ::read(output.reading.get(), piece.data(), piece.size());
    REQUIRE(count > 0);
    received.append(piece.data(), static_cast<std::size_t>(count));
  }
  CHECK(std::ranges::count(received, 'x') == kept * 1023);
  CHECK(received.ends_with("\ntest_tools: 7 lines could not be written here\n"));
}
