// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/session.hpp"

#include <fmt/format.h>
#include <rpcrdma/nfs.hpp>

#include <atomic>
#include <csignal>
#include <system_error>

namespace nfs3 {
namespace {

using namespace std::chrono_literals;

std::atomic<int> interruptions;
int tolerated_interruptions = 0;

std::string status_text(std::uint32_t status) {
  const auto like = [](int number) { return std::generic_category().message(number); };
  switch (status) {
  case NFS3ERR_NAMETOOLONG:
    return like(ENAMETOOLONG);
  case NFS3ERR_NOTEMPTY:
    return like(ENOTEMPTY);
  case NFS3ERR_DQUOT:
    return like(EDQUOT);
  case NFS3ERR_STALE:
    return like(ESTALE);
  case NFS3ERR_NOTSUPP:
    return like(EOPNOTSUPP);
  case NFS3ERR_JUKEBOX:
    return "the server stays busy";
  default: // The low values are those of errno.
    return status <= NFS3ERR_MLINK ? like(static_cast<int>(status))
                                   : fmt::format("NFS error {}", status);
  }
}

rpcrdma::client_options with_nfs_binding(rpcrdma::connection_options options) {
  options.binding = rpcrdma::nfs_binding();
  return {.transport = std::move(options)};
}

} // namespace

status_error::status_error(const std::string& subject, std::uint32_t why)
    : std::runtime_error(subject + ": " + status_text(why)), status(why) {}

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

session::session(rpcrdma::context& context, const rpcrdma::url& server,
                 rpcrdma::connection_options options, std::chrono::nanoseconds timeout)
    : name_(server.to_string()), timeout_(timeout), credential_(own_auth_sys()), engine_(context),
      client_(engine_, server, with_nfs_binding(std::move(options))) {}

void session::start(std::uint32_t procedure, std::function<void(rpcrdma::message&)> arguments,
                    results_handler on_results, rpcrdma::buffer placed_result) {
  const auto now = clock::now();
  calls_.push_back({.procedure = procedure,
                    .arguments = std::move(arguments),
                    .on_results = std::move(on_results),
                    .placed_result = std::move(placed_result),
                    .deadline = now + timeout_,
                    .send_at = now});
}

void session::send(slot which) {
  rpcrdma::message request = client_.start_call(NFS_PROGRAM, NFS_V3, which->procedure,
                                                {rpcrdma::wire::auth_flavor::sys, credential_});
  which->arguments(request);
  const rpcrdma::call_options options{
      .results = {&which->placed_result, which->placed_result.empty() ? 0U : 1U},
      .timeout = timeout_,
      .repeatable = true};
  which->id =
      client_.call(std::move(request), options,
                   [this, which](const rpcrdma::error& failed, const rpcrdma::reply& answer) {
                     receive(which, failed, answer);
                   });
  which->send_at.reset();
}

void session::receive(slot which, const rpcrdma::error& failed, const rpcrdma::reply& answer) {
  std::list<pending> over; // It ends with this function, unless the call goes back.
  over.splice(over.end(), calls_, which);
  if (abandoning_)
    return;
  if (failed)
    throw std::runtime_error(failed.detail());
  if (!answer.header().succeeded())
    throw std::runtime_error(
        fmt::format("{} refuses NFS version 3: {}", name_, describe(answer.header())));

  decoder results(answer.results());
  const std::uint32_t status = results.u32();
  expect(results.ok());
  if (status == NFS3ERR_JUKEBOX && clock::now() < which->deadline) {
    which->send_at = clock::now() + 200ms;
    calls_.splice(calls_.end(), over);
  } else if (status != NFS3_OK) {
    throw status_error(name_, status);
  } else {
    which->on_results(results);
  }
}

void session::wait() {
  try {
    while (!calls_.empty()) {
      if (!cleaning_up_)
        throw_if_interrupted();
      for (auto each = calls_.begin(); each != calls_.end(); ++each)
        if (const auto due = each->send_at; due && *due <= clock::now())
          send(each);
      engine_.run_once(100ms);
    }
  } catch (...) {
    abandon_calls();
    throw;
  }
}

void session::abandon_calls() {
  abandoning_ = true;
  calls_.remove_if([](const pending& each) { return each.send_at.has_value(); });
  for (const pending& each : calls_)
    client_.cancel(each.id);
  while (!calls_.empty())
    engine_.run_once(100ms);
  abandoning_ = false;
}

void session::begin_cleaning_up() {
  abandon_calls();
  cleaning_up_ = true;
  timeout_ = std::min<std::chrono::nanoseconds>(timeout_, 3s);
}

void session::expect(bool well_formed) const {
  if (!well_formed)
    throw std::runtime_error(name_ + ": the server's reply is malformed");
}

fattr3 session::attributes_of(const file_handle& file) {
  fattr3 attributes{};
  call(NFSPROC3_GETATTR, xdr_nfs_fh3, as_fh(file),
       [&](decoder& results) { expect(results.decode(xdr_fattr3, attributes)); });
  return attributes;
}

std::optional<remote_file> session::lookup(const file_handle& directory, std::string entry) {
  decoded<LOOKUP3resok> found(xdr_LOOKUP3resok);
  try {
    call(NFSPROC3_LOOKUP, xdr_diropargs3, {as_fh(directory), entry.data()},
         [&](decoder& results) { expect(results.decode(found)); });
  } catch (const status_error& failed) {
    if (failed.status == NFS3ERR_NOENT)
      return std::nullopt;
    throw;
  }
  const file_handle handle(found->object.data.data_val, found->object.data.data_len);
  const post_op_attr& given = found->obj_attributes;
  return remote_file{handle, given.attributes_follow ? given.post_op_attr_u.attributes
                                                     : attributes_of(handle)};
}

std::string session::link_target(const file_handle& link) {
  decoded<READLINK3resok> found(xdr_READLINK3resok);
  call(NFSPROC3_READLINK, xdr_nfs_fh3, as_fh(link),
       [&](decoder& results) { expect(results.decode(found) && found->data[0] != '\0'); });
  return found->data;
}

FSINFO3resok session::limits_of(const file_handle& file) {
  FSINFO3resok limits{};
  call(NFSPROC3_FSINFO, xdr_nfs_fh3, as_fh(file), [&](decoder& results) {
    expect(results.decode(xdr_FSINFO3resok, limits) && limits.rtmax != 0 && limits.wtmax != 0);
  });
  return limits;
}

} // namespace nfs3
