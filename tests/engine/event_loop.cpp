// SPDX-License-Identifier: BSD-3-Clause
#include "engine/event_loop.hpp"
#include "engine/access.hpp"
#include "support/catch.hpp"

#include <poll.h>

#include <thread>

namespace rpcrdma::test {
namespace {

bool becomes_readable(int fd, int milliseconds) {
  pollfd interest{fd, POLLIN, 0};
  return ::poll(&interest, 1, milliseconds) == 1;
}

} // namespace

TEST_CASE("tasks from another thread run in order, sleeping or spinning") {
  context shared;
  engine driver(shared, {.spin = GENERATE(std::chrono::microseconds(0),
                                          std::chrono::microseconds(20), engine_options::always)});
  std::vector<int> order;
  std::thread sender([&] {
    for (int number = 0; number < 2000; ++number)
      driver.post([&order, number] { order.push_back(number); });
    driver.post([&] { driver.stop(); });
  });
  driver.run();
  sender.join();
  CHECK(order.size() == 2000);
  CHECK(std::ranges::is_sorted(order));
}

TEST_CASE("the descriptor is readable exactly when there is work") {
  context shared;
  engine driver(shared);
  const int fd = driver.descriptor();
  int done = 0;
  CHECK_FALSE(becomes_readable(fd, 0));

  driver.post([&] { ++done; });
  CHECK(becomes_readable(fd, 0));
  CHECK(driver.poll() == 1);
  CHECK_FALSE(becomes_readable(fd, 0));

  detail::timer alarm(detail::access::loop(driver), [&] { ++done; });
  alarm.set(detail::clock::now() + std::chrono::milliseconds(2));
  while (done < 2 && becomes_readable(fd, 10'000))
    driver.poll();
  CHECK(done == 2);
}

TEST_CASE("a handler's exception comes out of the engine, which carries on") {
  context shared;
  engine driver(shared);
  bool later_ran = false;
  driver.post([] { throw std::domain_error("from a handler"); });
  driver.post([&] { later_ran = true; });
  CHECK_THROWS_AS(driver.run(), std::domain_error);
  CHECK(later_ran);

  driver.post([&] { driver.poll(); });
  CHECK_THROWS_AS(driver.poll(), exception);
}

TEST_CASE("stop ends the next run, once") {
  context shared;
  engine driver(shared);
  driver.stop();
  driver.run();
  const auto start = detail::clock::now();
  driver.run_for(std::chrono::milliseconds(5));
  CHECK(detail::clock::now() - start >= std::chrono::milliseconds(5));
}

TEST_CASE("a callback owns its captures, small or large") {
  auto owned = std::make_shared<int>(0);
  callback<int> small = [owned](int add) { *owned += add; };
  callback<int> large = [owned, ballast = std::array<int, 40>{1}](int add) {
    *owned += add * ballast[0];
  };
  callback<int> moved = std::move(small);
  moved(1);
  moved = std::move(large);
  moved(2);
  CHECK(*owned == 3);
  CHECK(owned.use_count() == 2);
  moved = {};
  CHECK(owned.use_count() == 1);
}

} // namespace rpcrdma::test
