// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/session.hpp"

#include "common/network.hpp"

#include <fmt/format.h>
#include <rpcrdma/nfs.hpp>

namespace nfs3 {
namespace {

using namespace std::chrono_literals;

rpcrdma::client_options for_nfs(rpcrdma::client_options options) {
  options.transport.binding = rpcrdma::nfs_binding();
  options.reserved_port = rpcrdma::cli::may_use_reserved_port();
  return options;
}

} // namespace

session::session(rpcrdma::engine& engine, const rpcrdma::url& server, session_options options)
    : name_(server.to_string()), timeout_(options.timeout), version_(options.version),
      patience_(options.patience), credential_(own_auth_sys()), engine_(engine),
      client_(engine, server, for_nfs(std::move(options.client))) {}

rpcrdma::message session::start_call(std::uint32_t procedure) {
  ++counts_.at(procedure);
  return client_.start_call(NFS_PROGRAM, version_, procedure,
                            {rpcrdma::wire::auth_flavor::sys, credential_});
}

void session::require_reply(const rpcrdma::error& failed, const rpcrdma::reply& answer) const {
  if (failed)
    throw transport_error(failed.detail());
  const rpcrdma::wire::reply_header header = answer.header();
  if (header.succeeded())
    return;
  const std::string refusal =
      fmt::format("{} refuses NFS version {}: {}", name_, version_, describe(header));
  if (header.auth_status == AUTH_TOOWEAK)
    throw std::runtime_error(
        refusal + " (the export may want Kerberos, or a reserved source port, which needs root)");
  if (!header.denied && (header.accepted == rpcrdma::wire::accept_status::program_mismatch ||
                         header.accepted == rpcrdma::wire::accept_status::program_unavailable))
    throw version_error(refusal);
  throw std::runtime_error(refusal);
}

void session::exchange(std::uint32_t procedure, std::function<void(rpcrdma::message&)> arguments,
                       results_handler on_results) {
  start(procedure, std::move(arguments), std::move(on_results));
  calls_.back().takes_any_status = true;
  wait();
}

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
  rpcrdma::message request = start_call(which->procedure);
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
  require_reply(failed, answer);

  decoder results(answer.results());
  if (which->takes_any_status)
    return which->on_results(results);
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
  const auto patient_until = clock::now() + patience_;
  try {
    while (!calls_.empty()) {
      if (!cleaning_up_ && clock::now() >= patient_until)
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
