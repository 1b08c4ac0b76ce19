// SPDX-License-Identifier: BSD-3-Clause

// Sends a text to echo_server, and prints what comes back.   echo_client [URL [TEXT]]

#include <rpcrdma/rpcrdma.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  rpcrdma::context context;
  rpcrdma::engine engine(context);
  rpcrdma::client client(engine, argc > 1 ? argv[1] : "iwarp://127.0.0.1");
  std::string text = argc > 2 ? argv[2] : "hello";

  rpcrdma::message call = client.start_call(/*program*/ 0x20004543, /*version*/ 1, /*procedure*/ 1);
  call.append_placeable(rpcrdma::buffer::lend(std::as_writable_bytes(std::span(text))));

  // The library picks inline, chunks or Long form from the call and this bound on the reply.
  const rpcrdma::call_options options{.max_reply = call.size()};
  client.call(std::move(call), options,
              [&](const rpcrdma::error& error, const rpcrdma::reply& reply) {
                if (error)
                  throw rpcrdma::exception(error); // It comes out of engine.run().
                rpcrdma::reader results = reply.results();
                std::string echoed(std::min<std::size_t>(results.u32(), text.size()), '\0');
                results.copy(std::as_writable_bytes(std::span(echoed)));
                if (!reply.header().succeeded() || !results.ok())
                  throw std::runtime_error("that is not an echo server");
                std::cout << echoed << '\n';
                engine.stop();
              });
  engine.run();
} catch (const std::exception& failure) {
  std::cerr << "echo_client: " << failure.what() << '\n';
  return 1;
}
