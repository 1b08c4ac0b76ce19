// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/mount_server.hpp"

#include "common/nfs/xdr_message.hpp"

#include <mount3.h>

#include <set>
#include <stdexcept>

namespace nfs3 {
namespace {

using rpcrdma::wire::accept_status;

constexpr std::size_t most_mount_connections = 256;
constexpr std::size_t mount_budget = std::size_t{32} << 20U;

} // namespace

mount_server::mount_server(mount_policy policy, const std::vector<rpcrdma::endpoint>& hosts,
                           std::uint16_t port)
    : policy_(std::move(policy)), context_({.memory = mount_budget}), engine_(context_) {
  std::set<std::string> distinct;
  for (const rpcrdma::endpoint& each : hosts)
    distinct.insert(each.host());
  for (const std::string& host : distinct) {
    const std::string wildcard = host.find(':') == std::string::npos ? "0.0.0.0" : "::";
    if (host == wildcard || !distinct.contains(wildcard))
      listen(host, port);
  }
}

void mount_server::listen(const std::string& host, std::uint16_t port) {
  rpcrdma::url address;
  address.scheme = rpcrdma::scheme::tcp;
  address.host = host;
  address.port = port;
  rpcrdma::server_options options{.transport = {.credits = 2, .max_payload = MNTPATHLEN}};
  options.on_accept = [this](const rpcrdma::endpoint& peer) {
    return policy_.admits(peer) ? &engine_ : nullptr;
  };
  options.on_connect = [this](const rpcrdma::connection& opened) { make_room_for(opened); };
  try {
    servers_.emplace_back(
        engine_, address, [this](rpcrdma::request call) { call.reply(answer(call)); }, options);
  } catch (const rpcrdma::exception& failure) {
    throw std::runtime_error(std::string("cannot serve MOUNT: ") + failure.what() +
                             " (--mount-port names another port)");
  }
}

std::vector<rpcrdma::url> mount_server::addresses() const {
  std::vector<rpcrdma::url> all;
  for (const rpcrdma::server& each : servers_)
    all.push_back(each.address());
  return all;
}

/// One connection too many closes the oldest, so clients that stall cannot shut others out.
void mount_server::make_room_for(const rpcrdma::connection& opened) {
  std::erase_if(connections_, [](const rpcrdma::connection& each) { return !each.is_open(); });
  if (connections_.size() == most_mount_connections)
    connections_.front().close();
  connections_.push_back(opened);
}

rpcrdma::message mount_server::answer(const rpcrdma::request& call) const {
  const rpcrdma::wire::call_header& asked = call.header();
  if (asked.program != MOUNT_PROGRAM)
    return call.start_reply(accept_status::program_unavailable);
  if (asked.version != MOUNT_V3)
    return rpcrdma::message(rpcrdma::wire::reply_header{.xid = asked.xid,
                                                        .accepted = accept_status::program_mismatch,
                                                        .low = MOUNT_V3,
                                                        .high = MOUNT_V3});
  if (asked.procedure > MOUNTPROC3_EXPORT)
    return call.start_reply(accept_status::procedure_unavailable);

  rpcrdma::message reply = call.start_reply();
  if (asked.procedure == MOUNTPROC3_MNT) {
    decoder arguments(call.arguments());
    decoded<dirpath> path(xdr_dirpath);
    if (!arguments.decode(path))
      return call.start_reply(accept_status::garbage_arguments);
    mount_answer found = policy_.mount(arguments.whole(*path), call);
    std::array flavors{AUTH_SYS, AUTH_NONE};
    const fhandle3 root{static_cast<u_int>(found.root.size()), found.root.data()};
    encode(reply, xdr_mountres3,
           {static_cast<mountstat3>(found.status), {{root, {flavors.size(), flavors.data()}}}});
  } else if (asked.procedure == MOUNTPROC3_DUMP) {
    encode(reply, xdr_mountlist, mountlist{});
  } else if (asked.procedure == MOUNTPROC3_EXPORT) {
    std::string path = policy_.export_path.substr(0, MNTPATHLEN);
    exportnode only{path.data(), nullptr, nullptr};
    encode(reply, xdr_exports, &only);
  }
  return reply;
}

} // namespace nfs3
