// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"
#include "contenders/library.hpp"
#include "load/host.hpp"
#include "posix/descriptor.hpp"
#include "program/commands.hpp"
#include "program/control.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace rpcrdma::bench {
namespace {

/// A comparison that says nothing for this long has lost its host.
constexpr std::chrono::minutes control_lease{10};

/// The library's server, and whichever contender a comparison has asked for. Contenders start and
/// end on the thread of `io`, which has no other work.
class directed_server {
public:
  directed_server(boost::asio::io_context& io, const setup& server)
      : io_(&io), setup_(server), lease_(io),
        library_(server, {[this](request call) { take(std::move(call)); },
                          [this](const connection& closed, const error&) {
                            boost::asio::post(*io_, [this, closed] { release(closed); });
                          }}) {}

  [[nodiscard]] const library_service& library() const noexcept { return library_; }

private:
  /// On an engine's thread.
  void take(request call) {
    const wire::call_header& header = call.header();
    if (header.program != control_program || header.version != control_version)
      call.reply(call.start_reply(wire::accept_status::program_unavailable));
    else if (directive{header.procedure} == directive::cpu_time)
      send(call, {.value = static_cast<std::uint64_t>(process_cpu_time().count())});
    else
      boost::asio::post(*io_, [this, call = std::move(call)]() mutable { answer(call); });
  }

  static void send(request& call, const control_answer& results) {
    message rpc = call.start_reply();
    append_answer(rpc, results);
    call.reply(std::move(rpc));
  }

  void answer(request& call) {
    const directive what{call.header().procedure};
    if (what != directive::begin && what != directive::open)
      return call.reply(call.start_reply(wire::accept_status::procedure_unavailable));
    control_answer results;
    try {
      claim(call.connection());
      if (what == directive::begin)
        results.text = describe_host(setup_.threads.cpus);
      else
        results.value = open(call.arguments());
    } catch (const std::exception& failure) {
      results = {.failed = true, .text = failure.what()};
    }
    send(call, results);
  }

  void claim(const connection& caller) {
    if (!caller.is_open() || (director_ != caller && director_.is_open()))
      throw std::runtime_error("another comparison is running there");
    director_ = caller;
    library_.set_quiet(true);
    lease_.expires_after(control_lease);
    lease_.async_wait([caller](boost::system::error_code renewed) {
      if (!renewed)
        caller.close();
    });
  }

  void release(const connection& closed) {
    if (closed != director_)
      return;
    director_ = {};
    lease_.cancel();
    contender_.reset();
    library_.set_quiet(false);
  }

  std::uint16_t open(reader arguments) {
    contender_.reset();
    contender_ = make_service(read_setup(arguments, setup_));
    return contender_->port();
  }

  boost::asio::io_context* io_;
  setup setup_;
  boost::asio::steady_timer lease_;
  connection director_;
  std::unique_ptr<service> contender_;
  library_service library_;
};

} // namespace

void serve(const setup& server, bool print_stats, const std::function<void(const url&)>& on_ready) {
  boost::asio::io_context io;
  boost::asio::signal_set signals(io, SIGINT, SIGTERM);
  signals.async_wait([&io](boost::system::error_code, int) { io.stop(); });
  directed_server directed(io, server); // NOLINT(misc-const-correctness): its handlers change it.
  url address = server.address;
  address.port = directed.library().port();
  on_ready(address);
  io.run();
  if (print_stats)
    cli::print_counters(directed.library().counters());
}

child_server::child_server(const setup& server) : address_(server.address) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0)
    throw_errno("pipe");
  const posix::descriptor port_in(ends[0]);
  posix::descriptor port_out(ends[1]);
  id_ = fork();
  if (id_ < 0)
    throw_errno("fork");
  if (id_ == 0) {
    try {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      serve(server, false, [&port_out](const url& address) {
        if (write(port_out.get(), &address.port, sizeof address.port) < 0)
          throw_errno("reporting the port");
      });
    } catch (const std::exception& failure) {
      cli::say(failure.what());
    }
    _exit(0);
  }
  port_out = {};
  if (read(port_in.get(), &address_.port, sizeof address_.port) <= 0) {
    waitpid(id_, nullptr, 0);
    throw std::runtime_error("the server did not start");
  }
}

child_server::~child_server() {
  kill(id_, SIGTERM);
  waitpid(id_, nullptr, 0);
}

} // namespace rpcrdma::bench
