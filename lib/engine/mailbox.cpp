// SPDX-License-Identifier: BSD-3-Clause
#include "engine/mailbox.hpp"

#include "engine/event_loop.hpp"

#include <sys/eventfd.h>

#include <cerrno>
#include <memory>

namespace rpcrdma::detail {
namespace {

class posted_task final : public mailbox_entry {
public:
  explicit posted_task(callback<> action) noexcept : action_(std::move(action)) {}

  void deliver() override {
    const std::unique_ptr<posted_task> self(this);
    action_();
  }

private:
  callback<> action_;
};

} // namespace

mailbox::mailbox() : wakeup_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!wakeup_)
    throw exception(errc::fabric_failure, "cannot create an eventfd: " + posix::errno_text(errno));
}

bool mailbox::send(mailbox_entry& item) noexcept {
  mailbox_entry* head = head_.load();
  do {
    if (head == closed_mark())
      return false;
    item.next_ = head;
  } while (!head_.compare_exchange_weak(head, &item));
  wake();
  return true;
}

void mailbox::post(callback<> task) {
  auto* item = new posted_task(std::move(task));
  if (!send(*item))
    delete item;
}

void mailbox::wake() noexcept {
  if (!asleep_.load() || !asleep_.exchange(false))
    return;
  const int interrupted = errno;
  eventfd_write(wakeup_.get(), 1);
  errno = interrupted;
}

void mailbox::clear_wakeup() noexcept {
  eventfd_t rings = 0;
  eventfd_read(wakeup_.get(), &rings);
}

std::size_t mailbox::deliver() {
  mailbox_entry* oldest = nullptr;
  for (mailbox_entry* newest = head_.exchange(nullptr); newest != nullptr;)
    oldest = std::exchange(newest, std::exchange(newest->next_, oldest));

  std::size_t count = 0;
  for (; oldest != nullptr; ++count) {
    mailbox_entry* item = std::exchange(oldest, oldest->next_);
    event_loop::current()->guard([item] { item->deliver(); });
  }
  return count;
}

bool mailbox::close() noexcept {
  mailbox_entry* nothing = nullptr;
  return head_.compare_exchange_strong(nothing, closed_mark());
}

} // namespace rpcrdma::detail
