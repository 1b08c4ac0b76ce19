// SPDX-License-Identifier: BSD-3-Clause
#include "transport/name_lookup.hpp"

#include "posix/signals_blocked.hpp"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <netdb.h>

#include <thread>

namespace rpcrdma::detail {
namespace {

/// A lookup's thread may outlast every object of the application's, so dlclose must not unmap its
/// code. That code is in librpcrdma.so, or in whatever the static library was linked into.
void keep_library_loaded() noexcept {
  static const char inside = 0;
  Dl_info unused{};
  void* found = nullptr;
  if (::dladdr1(&inside, &unused, &found, RTLD_DL_LINKMAP) == 0)
    return;
  if (const char* file = static_cast<link_map*>(found)->l_name; *file != '\0') // Not the program.
    ::dlopen(file, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

} // namespace

bool has_host_name(const url& address) noexcept {
  in_addr unused{};
  return address.host.find(':') == std::string::npos &&
         ::inet_aton(address.host.c_str(), &unused) == 0;
}

class name_lookup::job final : public mailbox_entry {
public:
  job(name_lookup& asker, const url& server)
      : owner(&asker), host_(server.host), port_(std::to_string(server.port)),
        mailbox_(asker.loop_->mailbox()) {}

  /// On the lookup's thread. `url::resolve` would report a failure through the error category, a
  /// static object that is gone if the process is exiting meanwhile.
  static void run(std::shared_ptr<job> self) noexcept {
    job& work = *self;
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = AI_NUMERICSERV;
    addrinfo* first = nullptr;
    work.status = ::getaddrinfo(work.host_.c_str(), work.port_.c_str(), &hints, &first);
    if (work.status == 0)
      work.found.reset(first);

    const std::shared_ptr<detail::mailbox> home = work.mailbox_.lock();
    work.in_mailbox_ = std::move(self);
    if (!home || !home->send(work))
      self = std::move(work.in_mailbox_);
  }

  void deliver() override {
    const std::shared_ptr<job> keep = std::move(in_mailbox_);
    if (owner != nullptr)
      owner->finish(*this);
  }

  name_lookup* owner; ///< For the engine's thread alone.
  const pid_t process = ::getpid();
  int status = 0;
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> found{nullptr, ::freeaddrinfo};

private:
  std::string host_;
  std::string port_;
  std::weak_ptr<detail::mailbox> mailbox_; ///< Weak, so that its descriptor closes with the engine.
  std::shared_ptr<job> in_mailbox_;
};

name_lookup::name_lookup(event_loop& loop, url server, answer_handler on_answer)
    : loop_(&loop), server_(std::move(server)), on_answer_(std::move(on_answer)) {
  keep_library_loaded();
}

name_lookup::~name_lookup() {
  if (job_)
    job_->owner = nullptr;
}

bool name_lookup::start() {
  if (job_ && job_->process == ::getpid())
    return false;
  if (job_) // Its thread did not come along through a fork.
    std::exchange(job_, nullptr)->owner = nullptr;
  try {
    auto made = std::make_shared<job>(*this, server_);
    const posix::signals_blocked quiet;
    std::thread(job::run, made).detach();
    job_ = std::move(made);
  } catch (const std::exception& failure) {
    log_failure(fmt::format("no thread can be started ({})", failure.what()));
  }
  return job_ != nullptr;
}

void name_lookup::finish(job& done) {
  job_.reset();
  if (done.status != 0)
    log_failure(::gai_strerror(done.status));
  std::vector<endpoint> addresses;
  for (const addrinfo* each = done.found.get(); each != nullptr; each = each->ai_next)
    addresses.emplace_back(*each->ai_addr);
  on_answer_(std::move(addresses));
}

void name_lookup::log_failure(std::string_view cause) const {
  loop_->log_limited(
      log_level::warning,
      fmt::format("cannot resolve \"{}\" again, so its last addresses stay in use: {}",
                  server_.host, cause));
}

} // namespace rpcrdma::detail
