// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/removal_watch.hpp"

#include <rdma/rdma_cma.h>
#include <sys/inotify.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace rpcrdma::fabric::verbs {
namespace {

constexpr std::chrono::milliseconds removal_check_interval{10};
constexpr unsigned removal_checks = 200;

bool is_missing(const char* path) noexcept { return ::access(path, F_OK) != 0 && errno == ENOENT; }

} // namespace

bool is_removed(const ibv_context& device) noexcept {
  // A container may show none of sysfs.
  return is_missing(static_cast<const char*>(device.device->dev_path)) &&
         !is_missing("/sys/class/infiniband_verbs");
}

removal_watch::removal_watch(detail::event_loop& loop, callback<> on_removal)
    : loop_(&loop), on_removal_(std::move(on_removal)),
      deletions_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      watch_(loop, [this](std::uint32_t) { read_deletions(); }),
      recheck_(loop, [this] { check(); }) {
  if (deletions_ && ::inotify_add_watch(deletions_.get(), "/dev/infiniband", IN_DELETE) >= 0)
    watch_.set(deletions_.get(), EPOLLIN);
}

void removal_watch::read_deletions() {
  std::array<char, 1024> records{};
  const ssize_t size = ::read(deletions_.get(), records.data(), records.size());
  for (std::size_t at = 0; std::cmp_less(at, size);) {
    inotify_event header{};
    std::memcpy(&header, &records.at(at), sizeof header);
    at += sizeof header;
    if (header.len != 0 && std::string_view(&records.at(at)).starts_with("uverbs"))
      suspects_.emplace(&records.at(at));
    at += header.len;
  }
  checks_left_ = removal_checks;
  check();
}

// A node that was deleted by hand keeps its entry in sysfs.
void removal_watch::check() {
  const std::size_t removed = std::erase_if(suspects_, [](const std::string& node) {
    return is_missing(("/sys/class/infiniband_verbs/" + node).c_str());
  });
  if (--checks_left_ == 0)
    suspects_.clear();
  recheck_.set(suspects_.empty() ? detail::never : loop_->now() + removal_check_interval);
  if (removed == 0)
    return;
  // librdmacm closes a device, with its last identifier, only once it has missed it in a listing.
  if (ibv_context** devices = rdma_get_devices(nullptr))
    rdma_free_devices(devices);
  on_removal_();
}

} // namespace rpcrdma::fabric::verbs
