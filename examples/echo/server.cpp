// SPDX-License-Identifier: BSD-3-Clause

// Answers every call with its own arguments.   echo_server [URL]

#include <rpcrdma/rpcrdma.hpp>

#include <iostream>

static void echo(rpcrdma::request request) {
  const rpcrdma::reader arguments = request.arguments();
  rpcrdma::message reply = request.start_reply();
  reply.append(request.body(), arguments.offset(), arguments.remaining()); // Shared, not copied.
  request.reply(std::move(reply));
}

int main(int argc, char** argv) try {
  rpcrdma::context context;
  rpcrdma::engine engine(context);
  const rpcrdma::server server(engine, argc > 1 ? argv[1] : "iwarp://127.0.0.1", echo);
  std::cout << "listening on " << server.address().to_string() << '\n' << std::flush;
  engine.run();
} catch (const std::exception& failure) {
  std::cerr << "echo_server: " << failure.what() << '\n';
  return 1;
}
