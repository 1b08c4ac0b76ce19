// SPDX-License-Identifier: BSD-3-Clause
#include "nfs/connection.hpp"

#include <fmt/format.h>

namespace rpcrdma::bench {
namespace {

/// How long the calls in flight still get after a signal or a failure.
constexpr std::chrono::seconds last_patience{2};

} // namespace

nfs_connection::nfs_connection(engine& driver, nfs_server& server)
    : engine_(driver), server_(server),
      session_(driver, server.address,
               {.client = {.transport = server.transport, .reconnect_attempts = 0},
                .timeout = call_timeout,
                .version = server.version,
                .patience = last_patience}) {
  session_.exchange(0, [](message&) {}, [](nfs3::decoder&) {});
}

nfs_connection::~nfs_connection() {
  stop();
  server_.credits = session_.client().connection().credits();
  sent_.null = session_.count_of(0);
  const std::scoped_lock lock(server_.totals_lock);
  server_.totals += sent_;
}

std::string nfs_connection::describe() {
  const connection link = session_.client().connection();
  const connection_info& info = link.info();
  if (server_.address.scheme == scheme::tcp)
    return fmt::format("TCP, at most {} calls in flight", link.credits());
  return fmt::format("{}, inline {}, {} credits, {} registration", info.device, info.send_threshold,
                     link.credits(), rpcrdma::to_string(info.registration));
}

void nfs_connection::start(nfs_job& job) {
  job.moved = 0;
  if (job.op == operation::null || (waiting_.empty() && take_slot(job)))
    return send(job);
  server_.slot_waits.fetch_add(1, std::memory_order_relaxed);
  waiting_.push_back(&job);
}

void nfs_connection::send(nfs_job& job) {
  const buffer rest = job.data.slice(job.moved, job.data.size() - job.moved);
  session_.client().call(
      job.op == operation::null ? session_.start_call(0) : encode(job, rest),
      {.results = {&rest, job.op == operation::read ? 1U : 0U}, .timeout = call_timeout},
      [this, &job](const error& failure, reply&& answer) {
        --in_flight_;
        if (!stopped_)
          receive(job, failure, answer);
      });
  ++in_flight_;
}

void nfs_connection::receive(nfs_job& job, const error& failure, const reply& answer) {
  session_.require_reply(failure, answer);
  if (job.op != operation::null) {
    nfs3::decoder results(answer.results());
    job.moved += decode(job, job.data.bytes().subspan(job.moved), results);
  }
  const bool is_whole = job.moved == job.data.size();
  if (!is_whole)
    waiting_.push_front(&job);
  while (!waiting_.empty() && take_slot(*waiting_.front())) {
    send(*waiting_.front());
    waiting_.pop_front();
  }
  if (is_whole)
    job.on_done();
}

std::size_t nfs_connection::accept(const nfs_job& job, nfs3::read_result got) const {
  if (got.at_end && job.moved + got.count < job.data.size())
    throw std::runtime_error(fmt::format("{}: the file has become shorter: it ends before byte {}",
                                         session_.name(), job.offset + job.moved + got.count));
  session_.expect(got.count != 0);
  return got.count;
}

std::size_t nfs_connection::accept(nfs3::write_result got) {
  if (got.committed != FILE_SYNC)
    compare_verifier(got.verifier);
  return got.count;
}

void nfs_connection::compare_verifier(std::uint64_t verifier) {
  if (std::exchange(verifier_, verifier).value_or(verifier) != verifier)
    throw std::runtime_error(
        session_.name() +
        ": the write verifier has changed, so the server may have lost written data");
}

void nfs_connection::commit() {
  if (verifier_)
    compare_verifier(send_commit());
  verifier_.reset();
}

void nfs_connection::run_jobs(std::span<const buffer> rooms,
                              const std::function<bool(nfs_job&)>& prepare,
                              const std::function<void(const nfs_job&)>& on_done) {
  std::vector<nfs_job> jobs(rooms.size());
  const auto start_next = [&](std::size_t index) {
    jobs[index].data = rooms[index];
    if (prepare(jobs[index]))
      start(jobs[index]);
  };
  try {
    for (std::size_t index = 0; index < jobs.size(); ++index) {
      jobs[index].on_done = [&, index] {
        if (on_done)
          on_done(jobs[index]);
        start_next(index);
      };
      start_next(index);
    }
    while (in_flight_ != 0) {
      nfs3::throw_if_interrupted();
      engine_.run_once(interruption_check);
    }
  } catch (...) {
    stop();
    throw;
  }
}

void nfs_connection::drain() {
  stop();
  const auto deadline = std::chrono::steady_clock::now() + last_patience;
  while (in_flight_ != 0 && std::chrono::steady_clock::now() < deadline)
    engine_.run_once(interruption_check);
}

std::unique_ptr<nfs_connection> connect_nfs(engine& driver, nfs_server& server, unsigned depth) {
  return server.version == 3 ? connect_nfs3(driver, server) : connect_nfs4(driver, server, depth);
}

} // namespace rpcrdma::bench
