// SPDX-License-Identifier: BSD-3-Clause

// Counts, never times: a call in the steady state allocates nothing and takes no lock.

#include "support/process.hpp"
#include "tcp/rig.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

TEST_CASE("a steady stream of calls neither allocates nor locks") {
  rpcrdma::test::skip("counting allocations and locks: the sanitizer replaces both");
}

#else

namespace {
thread_local std::size_t allocations = 0;
thread_local std::size_t locks = 0;
} // namespace

// NOLINTBEGIN(*-no-malloc,*-reserved-identifier,cert-dcl*,readability-*)
extern "C" {
void* __libc_malloc(std::size_t size);

[[gnu::visibility("default")]] void* malloc(std::size_t size) {
  ++allocations;
  return __libc_malloc(size);
}

[[gnu::visibility("default")]] int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static const auto real =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  ++locks;
  return real(mutex);
}
}
// NOLINTEND(*-no-malloc,*-reserved-identifier,cert-dcl*,readability-*)

namespace rpcrdma::test {

TEST_CASE("a steady stream of calls neither allocates nor locks") {
  fabric_case fabric = GENERATE(simulated_fabric(), fabric_case{.name = "iwarp"}, on_tcp());
  const auto [item, plain] =
      GENERATE(table<std::size_t, std::size_t>({{8, 4}, {3000, 4}, {70'001, 4}, {8, 70'001}}));
  CAPTURE(fabric.name, item, plain);
  const std::size_t locks_at_start = locks;
  const std::size_t allocations_at_start = allocations;
  pair_rig rig(fabric, {.transport = with_echo_binding()}, {.transport = with_echo_binding()});
  REQUIRE((locks > locks_at_start && allocations > allocations_at_start));

  const byte_string content = echo_arguments({item}, plain);
  const buffer arguments = rig.bed.client.context.allocate(content.size());
  std::ranges::copy(content, arguments.data());
  std::size_t answered = 0;
  std::size_t sent = 0;
  const std::function<bool()> caught_up = [&] { return answered == sent; };
  const auto run_bursts = [&](int bursts, int depth) {
    for (; bursts != 0 && rig.bed.run_until(caught_up); --bursts) {
      if (rig.bed.network) // Or its acknowledgements may fall ever further behind.
        rig.bed.network->run();
      for (int count = 0; count < depth; ++count, ++sent) {
        message call = rig.ours->start_call(echo_program, 1, 1);
        call.append(arguments);
        rig.ours->call(std::move(call),
                       [&](const error& failure, const reply&) { answered += failure ? 0U : 1U; });
      }
    }
    return rig.bed.run_until(caught_up);
  };

  // Spare messages change roles, and each grows the first time that it has to hold inline bytes.
  for (message& each : std::vector<message>(128))
    each.extend(connection_options().inline_size);
  REQUIRE(run_bursts(40, 16));
  const std::pair before(allocations, locks);
  const bool finished = run_bursts(50, 4);
  const std::pair after(allocations, locks);
  CHECK(finished);
  CHECK(after.first - before.first == 0);
  CHECK(after.second - before.second == 0);
}

} // namespace rpcrdma::test

#endif
