// SPDX-License-Identifier: BSD-3-Clause
// A C++ client of examples/rpcgen/reverse.x: client URL FILE >REVERSED
#include <rpcrdma/rpcrdma.hpp>

#include <filesystem>
#include <fstream>
#include <iostream>

namespace {

bool catches_the_librarys_exception() {
  try {
    const rpcrdma::url unfinished("iwarp://[");
    return false;
  } catch (const rpcrdma::exception& failure) {
    return failure.code() == rpcrdma::errc::bad_address;
  }
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 3 || !catches_the_librarys_exception())
    return 2;
  rpcrdma::context context;
  rpcrdma::engine engine(context);
  rpcrdma::client client(engine, argv[1]);

  const rpcrdma::buffer data = context.allocate(std::filesystem::file_size(argv[2]));
  std::ifstream(argv[2]).read(reinterpret_cast<char*>(data.data()), std::ssize(data));
  rpcrdma::message call = client.start_call(0x20004952, 1, 1);
  call.append_placeable(data);

  int status = 1;
  client.call(std::move(call), {.max_reply = data.size() + 64},
              [&](const rpcrdma::error& failure, rpcrdma::reply reply) {
                engine.stop();
                std::cerr << failure.detail();
                if (failure)
                  return;
                rpcrdma::reader results = reply.results();
                std::string text(results.u32(), 0);
                results.copy(std::as_writable_bytes(std::span(text)));
                std::cout << text;
                status = results.ok() ? 0 : 1;
              });
  engine.run();
  return status;
}
