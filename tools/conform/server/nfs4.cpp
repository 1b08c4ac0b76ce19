// SPDX-License-Identifier: BSD-3-Clause
#include "conform/server/nfs4.hpp"

#include "common/console.hpp"
#include "conform/case.hpp"

#include <fmt/format.h>

#include <filesystem>

namespace rpcrdma::conform::server_mode {
namespace {

constexpr std::chrono::seconds longest_grace{120};

/// Reads a COMPOUND's reply up to its first result, and returns its status.
std::uint32_t compound_status(answer& got) {
  got.require_success();
  return nfs4::take_compound_status(got.results);
}

} // namespace

compound::compound(server_under_test& server, std::uint32_t minor_version)
    : basic_compound(server.nfs_call(4, nfs4::compound_procedure), minor_version) {}

compound& compound::read(std::size_t offset, std::size_t count) {
  add_read({}, offset, count);
  return *this;
}

compound& compound::write(std::size_t offset, byte_view content) {
  start_write({}, offset, 0);
  placeable(content);
  return *this;
}

std::uint32_t status_of(answer& got, operation code) {
  const auto wanted = static_cast<std::uint32_t>(code);
  const std::string expected = fmt::format("the result of NFSv4 operation {}", wanted);
  if (got.results.rest().empty())
    fail(expected, "no more results in " + got.describe());
  if (const std::uint32_t found = got.results.word(); found != wanted)
    fail(expected, fmt::format("that of operation {}, with status {}", found, got.results.word()));
  return got.results.word();
}

void require_result(answer& got, operation code) {
  if (const std::uint32_t status = status_of(got, code); status != 0)
    fail(fmt::format("NFS4_OK from operation {}", static_cast<std::uint32_t>(code)),
         fmt::format("the NFSv4 status {}", status));
}

void require_read4(answer& got, byte_view expected, std::optional<std::size_t> index) {
  require_result(got, operation::read);
  got.results.word();
  got.require_item(expected, index);
}

void require_written4(answer& got, std::size_t count) {
  require_result(got, operation::write);
  if (const std::size_t written = got.results.word(); written != count)
    fail(fmt::format("WRITE to count {} bytes", count), std::to_string(written));
  got.results.raw(12);
}

// The service.

void nfs4_service::probe(const scratch& files) {
  requester via(*server_, {.strict = false});
  answer got = via.exchange(via.prepare(compound(*server_, 0)));
  if (!got.succeeded())
    skip("the server does not offer NFSv4");
  minor_version_ = compound_status(got) == nfs4::status_minor_mismatch ? 1 : 0;

  nfs4_client client(*this, via);
  directory_ = client.find(files.path());
  if (directory_.empty())
    directory_ = client.find(server_->run_name);
  if (directory_.empty())
    skip("NFSv4 shows the scratch directory neither under the export's path nor at its root");

  bool told = false;
  const auto is_ready = [&] {
    got = client.call(client.start(files.sample.name).read(0, 4));
    if (const std::uint32_t status = status_of(got, operation::read);
        status != nfs4::status_grace && status != nfs4::status_delay)
      return true;
    if (!std::exchange(told, true))
      cli::say("waiting for the server's NFSv4 grace period to end");
    server_->tester.pause(std::chrono::milliseconds(500));
    return false;
  };
  if (!server_->tester.wait(is_ready, longest_grace))
    skip("the server's NFSv4 grace period does not end");
}

void nfs4_service::require(const scratch& files) {
  if (!absence_) {
    const outcome found = judge([&] { probe(files); });
    if (found.verdict == verdict::failed) {
      absence_ = "NFSv4 failed in an earlier case, before any chunk was sent";
      fail("while finding the scratch directory by NFSv4, " + found.expected, found.actual);
    }
    absence_ = found.reason;
  }
  if (!absence_->empty())
    skip(*absence_);
}

void nfs4_service::leave() {
  if (!has_state_)
    return;
  requester via(*server_, {.strict = false});
  nfs4_client(*this, via, false).destroy_session();
  has_state_ = false;
}

// A client.

nfs4_client::nfs4_client(nfs4_service& service, requester& via) : service_(&service), via_(&via) {
  if (service.minor_version_ != 0)
    create_session(false);
}

nfs4_client::nfs4_client(nfs4_service& service, requester& via, bool backchannel)
    : service_(&service), via_(&via) {
  create_session(backchannel);
}

// Each session has a new verifier. So the server takes it for a restarted client, and drops
// whatever the last case left: RFC 8881, section 18.35.4.
void nfs4_client::create_session(bool backchannel) {
  server_under_test& server = *service_->server_;
  compound request(server, 1);
  request.exchange_id(server.fresh(), server.run_name);
  answer got = via_->call(request);
  if (compound_status(got) == nfs4::status_minor_mismatch)
    skip("the server does not offer NFSv4.1");
  require_result(got, operation::exchange_id);
  service_->has_state_ = true;
  const nfs4::client_record client = nfs4::take_client_record(got.results);
  client_id_ = client.id;

  if (backchannel)
    via_->allow_callbacks();
  const auto threshold = std::min(via_->call_threshold(), via_->reply_threshold());
  const auto callback_size = static_cast<std::uint32_t>(threshold - wire::min_header_size);
  server.tester.wait([&] {
    request = compound(server, 1);
    request.create_session(
        client,
        {{65536, 65536, 1024, 64, 1}, callback_size, backchannel, system_credential("conform", 0)});
    got = via_->call(request);
    return compound_status(got) != nfs4::status_delay;
  });
  require_result(got, operation::create_session);
  const nfs4::session_grant grant = nfs4::take_session_grant(got.results);
  session_ = grant.id;
  if (backchannel && !grant.backchannel)
    skip("the server grants no backchannel");

  request = bare();
  request.add(operation::reclaim_complete).word(0);
  via_->call(request);
}

void nfs4_client::destroy_session() {
  compound request(*service_->server_, 1);
  request.add(operation::destroy_session).raw(*session_);
  via_->call(request);
  request = compound(*service_->server_, 1);
  request.add(operation::destroy_clientid).hyper(client_id_);
  via_->call(request);
}

compound nfs4_client::bare() {
  compound request(*service_->server_, session_ ? 1 : 0);
  if (session_)
    request.sequence(*session_, ++sequence_);
  return request;
}

void nfs4_client::skip_bare(answer& got) const {
  compound_status(got);
  if (!session_)
    return;
  require_result(got, operation::sequence);
  nfs4::take_sequence(got.results);
}

compound nfs4_client::start(const std::string& name) {
  compound request = bare();
  request.put_file(service_->directory_);
  if (!name.empty())
    request.add(operation::lookup).string(name);
  return request;
}

void nfs4_client::skip_start(answer& got, bool named) const {
  skip_bare(got);
  require_result(got, operation::putfh);
  if (named)
    require_result(got, operation::lookup);
}

answer nfs4_client::call(const compound& request, const layout& plan, bool named) {
  answer got = via_->call(request, plan);
  skip_start(got, named);
  return got;
}

void nfs4_client::add_tail(compound& request) const {
  request.put_file(service_->directory_);
  request.add(operation::getfh);
}

void nfs4_client::require_tail(answer& got) const {
  require_result(got, operation::putfh);
  require_result(got, operation::getfh);
  require_same(service_->directory_, got.results.opaque(), "the handle that GETFH returns");
  got.require_end();
}

/// One name a call, so that no path is too long to go inline.
bytes nfs4_client::find(const std::string& path) {
  bytes handle;
  for (const auto& part : std::filesystem::path(path).lexically_normal().relative_path()) {
    compound request = bare();
    const operation first = request.put_file(handle);
    request.step_to(part.string());
    answer got = via_->call(request);
    skip_bare(got);
    if (status_of(got, first) != 0 || status_of(got, operation::lookup) != 0)
      return {};
    require_result(got, operation::getfh);
    handle = got.results.opaque();
  }
  return handle;
}

bytes nfs4_client::open_with_delegation(const std::string& name) {
  constexpr std::uint32_t read_and_want_delegation = 0x101;
  constexpr std::uint32_t read_delegation = 1;
  compound request = start();
  // No creation, and CLAIM_NULL.
  request.start_open(client_id_, "conform", read_and_want_delegation).words({0, 0}).string(name);
  answer got = call(request, {}, false);
  if (status_of(got, operation::open) != 0)
    return {};
  nfs4::take_open(got.results);
  if (got.results.word() != read_delegation)
    return {};
  const byte_view stateid = got.results.raw(sizeof(nfs4::state_id));
  return {stateid.begin(), stateid.end()};
}

void nfs4_client::return_delegation(const std::string& name, byte_view stateid) {
  compound request = start(name);
  request.add(operation::delegreturn).raw(stateid);
  via_->call(request);
}

bytes nfs4_client::recall_results(byte_view callback) {
  constexpr std::uint32_t cb_sequence = 11;
  wire::call_header header;
  if (wire::decode(callback, header) != wire::status::ok)
    fail("an RPC call", describe_rpc(callback));
  xdr_reader in(callback.subspan(wire::encoded_size(header)), "callback's arguments");
  const bytes tag = in.opaque();
  in.raw(16); // The minor version, the identifier, the count, and CB_SEQUENCE's number.
  constexpr std::uint32_t cb_recall = 4;
  xdr_writer out;
  out.word(0).opaque(tag).words({2, cb_sequence, 0}).raw(in.raw(sizeof(nfs4::session_id) + 8));
  return out.words({0, 0, cb_recall, 0}).data;
}

} // namespace rpcrdma::conform::server_mode
