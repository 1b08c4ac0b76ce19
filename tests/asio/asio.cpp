// SPDX-License-Identifier: BSD-3-Clause
#include "support/catch.hpp"
#include "support/process.hpp"
#include "transport/echo_protocol.hpp"

#include <rpcrdma/asio.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/system_context.hpp>
#include <boost/asio/use_future.hpp>

#include <thread>

namespace rpcrdma::test {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

struct asio_rig {
  asio::io_context io;
  context shared;
  engine core{shared};
  asio_driver driver{core, io.get_executor()};
  std::optional<asio_server> service{std::in_place, driver, "iwarp://127.0.0.1:0"};
  asio_client calling{driver, service->get_server().address()};

  void run_until(const bool& done) {
    while (!done)
      REQUIRE(io.run_one_for(std::chrono::seconds(20)) == 1);
  }
};

message call_with(std::size_t size) {
  return message_of(join(from_words(call_words(1)), patterned(size)));
}

} // namespace

TEST_CASE("a future completes on another thread, and throws the error code") {
  asio_rig rig;
  rig.service->async_receive([](error_code, request call) { serve_echo(std::move(call)); });
  std::thread runner([&] { rig.io.run(); });
  const asio_reply answer =
      rig.calling.async_call(call_with(9000), {.max_reply = 10'000}, asio::use_future).get();
  auto refused = rig.calling.async_call(message(), asio::use_future);
  refused.wait();
  rig.io.stop();
  runner.join();
  // Asio sets a promise on a thread of its own. TSan cannot see that it has let go of the
  // exception.
  asio::query(asio::system_executor(), asio::execution::context).join();

  CHECK(flat(answer.body(), 24) == patterned(9000));
  std::error_code code;
  try {
    refused.get();
  } catch (const boost::system::system_error& thrown) {
    code = thrown.code();
  }
  CHECK(code == errc::bad_message);
}

TEST_CASE("a cancellation slot gives a sent call up, after the fence") {
  asio_rig rig;
  asio::cancellation_signal signal;
  request held;
  bool done = false;
  const byte_string lent = patterned(9000);
  message exposing = call_with(0);
  exposing.lend(lent);
  rig.calling.async_call(
      std::move(exposing),
      asio::bind_cancellation_slot(signal.slot(), [&](error_code code, const asio_reply& answer) {
        CHECK(code == asio::error::operation_aborted);
        CHECK(answer.failure.may_have_run());
        CHECK_FALSE(rig.calling.get_client().connection().is_open());
        done = true;
      }));
  rig.service->async_receive([&](error_code, request call) {
    held = std::move(call);
    signal.emit(asio::cancellation_type::terminal);
    CHECK_FALSE(done);
  });
  rig.run_until(done);
  CHECK_FALSE(signal.slot().has_handler());
}

TEST_CASE("a receive ends with its cancellation, or with its server") {
  asio_rig rig;
  asio::cancellation_signal signal;
  bool aborted = false;
  rig.service->async_receive(
      asio::bind_cancellation_slot(signal.slot(), [&](error_code code, const request& call) {
        aborted = code == asio::error::operation_aborted && !call;
      }));
  if (GENERATE(false, true))
    signal.emit(asio::cancellation_type::terminal);
  else
    rig.service.reset();
  CHECK_FALSE(aborted);
  rig.run_until(aborted);
}

TEST_CASE("each echo example works with each other") {
  server_process service({GENERATE("echo_server", "echo_asio_server"),
                          GENERATE("iwarp://127.0.0.1:0", "tcp://127.0.0.1:0")});
  const std::array programs{"echo_client", "echo_asio_client"};
  for (const char* program : programs)
    for (const std::string& text : {std::string("hello"), std::string(70'001, 'x')})
      CHECK(run({program, service.url(), text}).out == text + '\n');

  service.stop();
  for (const char* program : programs) {
    const outcome refused = run({program, service.url()});
    CHECK(refused.status == 1);
    CHECK(refused.err.find("refused") != std::string::npos);
  }
}

} // namespace rpcrdma::test
