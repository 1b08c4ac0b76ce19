// SPDX-License-Identifier: BSD-3-Clause

// echo_server as a coroutine.   echo_asio_server [URL]

#include <rpcrdma/asio.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <iostream>

namespace asio = boost::asio;

static asio::awaitable<void> serve(rpcrdma::asio_server& server) {
  for (;;) {
    rpcrdma::request request = co_await server.async_receive(asio::use_awaitable);
    const rpcrdma::reader arguments = request.arguments();
    rpcrdma::message reply = request.start_reply();
    reply.append(request.body(), arguments.offset(), arguments.remaining());
    request.reply(std::move(reply));
  }
}

int main(int argc, char** argv) try {
  asio::io_context io;
  rpcrdma::context context;
  rpcrdma::engine engine(context);
  rpcrdma::asio_driver driver(engine, io.get_executor());
  rpcrdma::asio_server server(driver, argc > 1 ? argv[1] : "iwarp://127.0.0.1");
  std::cout << "listening on " << server.get_server().address().to_string() << '\n' << std::flush;
  asio::co_spawn(io, serve(server), [](const std::exception_ptr& e) { std::rethrow_exception(e); });
  io.run();
} catch (const std::exception& failure) {
  std::cerr << "echo_asio_server: " << failure.what() << '\n';
  return 1;
}
