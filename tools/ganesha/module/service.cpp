// SPDX-License-Identifier: BSD-3-Clause
#include "ganesha/module/service.hpp"

#include "common/engine_group.hpp"
#include "ganesha/module/daemon.hpp"
#include "posix/signals_blocked.hpp"

#include <rpcrdma/nfs.hpp>

#include <fmt/format.h>

#include <malloc.h>

#include <future>

namespace rpcrdma::ganesha {
namespace {

/// The library's hooks run on their connection's engine, and find it here.
thread_local engine* this_engine = nullptr;

/// Nothing that fails on the RDMA side may end Ganesha.
void logging_failure(std::string_view consequence, const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& failure) {
    log(log_level::warning, fmt::format("{}: {}", consequence, failure.what()));
  }
}

/// Ganesha allocates each READ's buffer anew, and replies that leave together free theirs together.
/// By default glibc then gives the memory back to the kernel, and faulting it in again costs a
/// third of the READ rate.
void keep_freed_buffers(std::size_t max_payload) {
  // NOLINTBEGIN(concurrency-mt-unsafe): it takes malloc's own lock.
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(std::max<std::size_t>(2 * max_payload, 2 << 20)));
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  // NOLINTEND(concurrency-mt-unsafe)
}

} // namespace

service::service(const host& ganesha, settings config)
    : ganesha_(ganesha), config_(std::move(config)), context_(config_.transport.context) {
  connection_options& transport = config_.transport.connection;
  transport.binding = nfs_binding({.unbounded_reply = transport.max_payload + 8192});
  engine_options options;
  if (config_.threads.poll)
    options.spin = engine_options::always;
  while (engines_.size() < config_.threads.threads)
    engines_.emplace_back(std::in_place, context_, options);

  const posix::signals_blocked meanwhile;
  for (std::size_t index = 0; index < engines_.size(); ++index)
    threads_.emplace_back([this, index](const std::stop_token& stop) { drive(index, stop); });
  engines_.front()->post([this] { start_serving(); });
}

service::~service() {
  threads_.clear();
  metrics_loop_.stop();
  if (config_.stats)
    for (const counter& each : context_.counters())
      log(log_level::info, fmt::format("{} {}", each.name, each.value));
}

void service::drive(std::size_t index, const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "rpcrdma");
  this_engine = &*engines_[index];
  logging_failure("a thread is not pinned", [&] { cli::pin_thread(config_.threads.cpus, index); });
  {
    const std::stop_callback on_stop(stop, [driver = this_engine] { driver->stop(); });
    while (!stop.stop_requested())
      logging_failure("on RDMA", [] { this_engine->run(); });
  }
  engines_[index].reset();
}

void service::advertise(std::uint32_t program, std::uint32_t version) {
  if (std::ranges::count(programs_, std::pair(program, version)) == 0)
    programs_.emplace_back(program, version);
}

void service::start_serving() {
  wait_for_ganesha();
  svc_rqst_new_evchan(&ganesha_.channel, nullptr, SVC_RQST_FLAG_CHAN_AFFINITY);
  if (config_.metrics)
    logging_failure("no metrics", [&] { serve_metrics(*config_.metrics); });
  for (const url& address : config_.listen)
    logging_failure(fmt::format("no RDMA on {}, and TCP goes on", address.to_string()),
                    [&] { listen(address); });
  if (!servers_.empty())
    keep_freed_buffers(config_.transport.connection.max_payload);
}

void service::listen(const url& address) {
  server_options options{.transport = config_.transport.connection,
                         .max_connections = config_.max_connections};
  options.on_accept = [this](const endpoint&) { return &*engines_[turn_++ % engines_.size()]; };
  options.on_connect = [this](const connection& client) {
    transport::on_connect(ganesha_, *this_engine, client);
  };
  options.on_close = transport::on_close;
  const url bound =
      servers_.emplace_back(*this_engine, address, transport::on_request, std::move(options))
          .address();

  logging_failure("RDMA is not in rpcbind", [&] {
    for (const auto& [program, version] : programs_) {
      const rpcbind::entry mapping{program, version, bound.resolve().front()};
      const auto has_same_key = [&](const rpcbind::entry& other) {
        return other.program == mapping.program && other.version == mapping.version &&
               other.address.size() == mapping.address.size();
      };
      // rpcbind keeps one address for each netid, and the first listener gets it.
      if (std::ranges::none_of(advertised_, has_same_key)) {
        mapping.set();
        advertised_.push_back(mapping);
      }
    }
  });
  log(log_level::info, "RDMA is listening on " + bound.to_string());
}

void service::serve_metrics(const url& address) {
  metrics_.emplace(metrics_loop_, address, [this] { return context_.counters(); });
  metrics_thread_ =
      std::jthread([this] { logging_failure("no metrics", [this] { metrics_loop_.run(); }); });
  log(log_level::info, metrics_->announcement());
}

void service::stop_serving() {
  std::packaged_task<void()> task([this] {
    servers_.clear();
    logging_failure("RDMA stays in rpcbind", [this] {
      for (const rpcbind::entry& mapping : advertised_)
        mapping.unset();
    });
  });
  const std::future<void> done = task.get_future();
  engines_.front()->post(std::move(task));
  done.wait();

  // A worker whose reply cannot be sent destroys the SVCXPRT. libntirpc is about to do the same,
  // and does not expect company. A file system that hangs must not keep Ganesha from ending,
  // though.
  for (int tries = 0; tries < 5000 && transport::calls_in_progress() != 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

} // namespace rpcrdma::ganesha
