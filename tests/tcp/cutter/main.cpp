// SPDX-License-Identifier: BSD-3-Clause

// cut_records LISTEN_URL SERVER_URL [--linux-client]
//
// Relays RPC on TCP for two minutes. It makes each byte of every record a fragment of its own, and
// writes each byte of the resulting stream by itself. Linux's client takes the XID and the message
// type from the first fragment, so with --linux-client that one has eight bytes.

#include "support/record_relay.hpp"

#include <chrono>
#include <iostream>
#include <string_view>
#include <thread>

int main(int argc, char** argv) {
  const bool linux_client = argc == 4 && argv[3] == std::string_view("--linux-client");
  if (argc != 3 && !linux_client)
    return 2;
  const auto one = [] { return std::size_t{1}; };
  rpcrdma::test::record_relay relay(argv[2], {one, [] { return SIZE_MAX; }, one}, argv[1]);
  relay.least_first_fragment_to_client = linux_client ? 8 : 1;
  std::cout << "listening on " << relay.address().to_string() << '\n' << std::flush;
  using std::chrono::steady_clock;
  for (const auto end = steady_clock::now() + std::chrono::minutes(2); steady_clock::now() < end;)
    if (!relay.step())
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
}
