// SPDX-License-Identifier: BSD-3-Clause
// How the default budget follows RLIMIT_MEMLOCK and CAP_IPC_LOCK.

#include "engine/memory.hpp"
#include "support/catch.hpp"
#include "support/skip.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

namespace rpcrdma::test {
namespace {

constexpr std::size_t memlock = std::size_t{4} << 20U;

/// Sets RLIMIT_MEMLOCK while it lives, and can take CAP_IPC_LOCK from this thread.
class lowered_memlock {
public:
  lowered_memlock() {
    ::getrlimit(RLIMIT_MEMLOCK, &limit_);
    const rlimit lowered{memlock, limit_.rlim_max};
    is_set = ::setrlimit(RLIMIT_MEMLOCK, &lowered) == 0;
    ::syscall(SYS_capget, &header_, capabilities_.data());
  }
  lowered_memlock(const lowered_memlock&) = delete;
  lowered_memlock& operator=(const lowered_memlock&) = delete;
  ~lowered_memlock() {
    ::setrlimit(RLIMIT_MEMLOCK, &limit_);
    ::syscall(SYS_capset, &header_, capabilities_.data());
  }

  /// The capability counts only in the first user namespace, which maps every user.
  [[nodiscard]] bool has_capability() const {
    std::array<std::uint64_t, 3> map{};
    std::ifstream("/proc/self/uid_map") >> map[0] >> map[1] >> map[2];
    return (capabilities_[0].effective & (1U << CAP_IPC_LOCK)) != 0 && map[2] == 0xffffffff;
  }
  void drop_capability() {
    auto fewer = capabilities_;
    fewer[0].effective &= ~(1U << CAP_IPC_LOCK);
    REQUIRE(::syscall(SYS_capset, &header_, fewer.data()) == 0);
  }

  bool is_set = false;

private:
  rlimit limit_{};
  __user_cap_header_struct header_{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities_{};
};

bool can_pin(detail::memory& budget, std::size_t bytes) {
  return bool(budget.charge_pages(bytes, detail::purpose::payload));
}

} // namespace

TEST_CASE("the default budget stays below RLIMIT_MEMLOCK, and says so") {
  lowered_memlock process;
  if (!process.is_set)
    return skip("the locked-memory limit, which cannot be set to 4 MiB here");
  process.drop_capability();
  detail::memory budget(0);
  CHECK(can_pin(budget, memlock / 2));
  CHECK_FALSE(can_pin(budget, memlock));
  const auto held = budget.charge_pages(memlock / 4, detail::purpose::control);
  CHECK(budget.describe_limit(true).find(
            "(RLIMIT_MEMLOCK) leaves 3584 KiB of its 4096 KiB to pin, and 1024 KiB are pinned") !=
        std::string::npos);
}

TEST_CASE("CAP_IPC_LOCK lifts that limit, until it is dropped or a driver ignores it") {
  lowered_memlock process;
  if (!process.is_set || !process.has_capability())
    return skip("CAP_IPC_LOCK, which this process lacks");
  detail::memory budget(0);
  budget.recheck_capability(true);
  CHECK(can_pin(budget, 10 * memlock));

  const bool dropped = GENERATE(true, false);
  if (dropped)
    process.drop_capability();
  budget.recheck_capability(dropped);
  CHECK_FALSE(can_pin(budget, memlock));
  CHECK(can_pin(budget, memlock / 2));
}

} // namespace rpcrdma::test
