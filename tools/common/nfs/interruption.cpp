// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/interruption.hpp"

#include <atomic>
#include <csignal>
#include <stdexcept>

namespace nfs3 {
namespace {

std::atomic<int> interruptions;
std::atomic<int> tolerated_interruptions;

} // namespace

void catch_interruptions() {
  struct sigaction handling{}; // With no SA_RESTART, it also ends a wait for a pipe.
  handling.sa_handler = [](int /*signal*/) { ++interruptions; };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(number, nullptr, &before);
    if (number != SIGHUP || before.sa_handler != SIG_IGN) // As under nohup.
      ::sigaction(number, &handling, nullptr);
  }
}

void throw_if_interrupted() {
  if (interruptions > tolerated_interruptions)
    throw std::runtime_error("interrupted");
}

void outlast_one_interruption() {
  throw_if_interrupted();
  tolerated_interruptions = 1;
}

void forget_interruptions() { tolerated_interruptions = interruptions.load(); }

} // namespace nfs3
