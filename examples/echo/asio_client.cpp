// SPDX-License-Identifier: BSD-3-Clause

// echo_client as a coroutine.   echo_asio_client [URL [TEXT]]

#include <rpcrdma/asio.hpp>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <iostream>

namespace asio = boost::asio;

static asio::awaitable<void> echo(rpcrdma::engine& engine, rpcrdma::url server, std::string text) {
  rpcrdma::asio_driver driver(engine, co_await asio::this_coro::executor);
  rpcrdma::asio_client client(driver, server);

  rpcrdma::message call = client.get_client().start_call(0x20004543, 1, 1);
  call.append_placeable(rpcrdma::buffer::lend(std::as_writable_bytes(std::span(text))));
  const rpcrdma::call_options options{.max_reply = call.size()};
  const auto [code, reply] =
      co_await client.async_call(std::move(call), options, asio::as_tuple(asio::use_awaitable));
  if (code)
    throw rpcrdma::exception(reply.failure);

  rpcrdma::reader results = reply.results();
  text.resize(std::min<std::size_t>(results.u32(), text.size()));
  results.copy(std::as_writable_bytes(std::span(text)));
  if (!reply.header().succeeded() || !results.ok())
    throw std::runtime_error("that is not an echo server");
  std::cout << text << '\n';
}

int main(int argc, char** argv) try {
  rpcrdma::context context;
  rpcrdma::engine engine(context);
  asio::io_context io;
  asio::co_spawn(
      io, echo(engine, argc > 1 ? argv[1] : "iwarp://127.0.0.1", argc > 2 ? argv[2] : "hello"),
      [](const std::exception_ptr& failure) {
        failure ? std::rethrow_exception(failure) : void();
      });
  io.run();
} catch (const std::exception& failure) {
  std::cerr << "echo_asio_client: " << failure.what() << '\n';
  return 1;
}
