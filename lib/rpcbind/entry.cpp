// SPDX-License-Identifier: BSD-3-Clause
#include "rpcbind/entry.hpp"

#include "posix/descriptor.hpp"
#include "wire/record_marking.hpp"

#include <rpcrdma/error.hpp>
#include <rpcrdma/message.hpp>

#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <vector>

namespace rpcrdma::rpcbind {
namespace {

enum class procedure : std::uint32_t { set = 1, unset = 2 };

constexpr sockaddr_un local_socket{.sun_family = AF_UNIX, .sun_path = "/var/run/rpcbind.sock"};

/// RFC 5665, section 5.2.3.
std::string universal_address(const endpoint& address) {
  const std::string host = address.host();
  return host.substr(0, host.find('%')) + "." + std::to_string(address.port() / 256) + "." +
         std::to_string(address.port() % 256);
}

/// The call as a record (RFC 5531, section 11).
std::vector<std::byte> record_of(procedure wanted, const entry& mapping) {
  message call(wire::call_header{
      .xid = 1, .program = 100'000, .version = 3, .procedure = static_cast<std::uint32_t>(wanted)});
  call.append_u32(mapping.program);
  call.append_u32(mapping.version);
  for (std::string text : {std::string(netid_of(mapping.address)),
                           universal_address(mapping.address), std::to_string(geteuid())}) {
    call.append_u32(static_cast<std::uint32_t>(text.size()));
    text.resize((text.size() + 3) / 4 * 4);
    call.append(std::as_bytes(std::span(text)));
  }
  std::vector<std::byte> record(4 + call.size());
  std::ranges::copy(wire::mark_for(call.size()), record.begin());
  call.copy_to(0, std::span(record).subspan(4));
  return record;
}

/// Returns rpcbind's verdict.
bool ask(procedure wanted, const entry& mapping) {
  const std::vector<std::byte> call = record_of(wanted, mapping);
  constexpr timeval patience{.tv_sec = 10, .tv_usec = 0};
  const posix::descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::array<std::byte, 32> reply{}; // A mark, a header with no verifier, and the verdict.
  const int fd = socket.get();
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
      setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
      connect(fd, reinterpret_cast<const sockaddr*>(&local_socket), sizeof local_socket) != 0 ||
      send(fd, call.data(), call.size(), MSG_NOSIGNAL) < 0 ||
      TEMP_FAILURE_RETRY(recv(fd, reply.data(), reply.size(), MSG_WAITALL)) < 0) {
    const std::string cause = posix::errno_text(errno);
    throw exception(errc::refused,
                    std::string("cannot reach rpcbind at ") + local_socket.sun_path + ": " + cause);
  }
  wire::reply_header header;
  return wire::decode(std::span(reply).subspan(4), header) == wire::status::ok &&
         header.succeeded() && wire::load32(&reply[28]) != 0;
}

void require(procedure wanted, const entry& mapping) {
  if (!ask(wanted, mapping))
    throw exception(errc::refused, std::string("rpcbind will not change the ") +
                                       netid_of(mapping.address) + " entry of program " +
                                       std::to_string(mapping.program) +
                                       ": another user may own it");
}

} // namespace

const char* netid_of(const endpoint& address) noexcept {
  return address.data()->sa_family == AF_INET6 ? "rdma6" : "rdma";
}

void entry::set() const {
  ask(procedure::unset, *this); // A server that crashed leaves its entry behind.
  require(procedure::set, *this);
}

void entry::unset() const { require(procedure::unset, *this); }

} // namespace rpcrdma::rpcbind
