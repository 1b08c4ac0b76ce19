// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/mount_client.hpp"

#include "common/network.hpp"
#include "common/nfs/xdr_message.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mount3.h>
#include <rpc/pmap_prot.h>
#include <rpcrdma/rpcrdma.hpp>

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace nfs3 {
namespace {

constexpr std::chrono::seconds rpcbind_patience{1};
constexpr std::chrono::seconds mount_patience{5};

bool_t xdr_nothing(XDR* /*stream*/, int* /*unused*/) { return TRUE; }

rpcrdma::url tcp_url(const rpcrdma::endpoint& host, std::uint16_t port) {
  rpcrdma::url address;
  address.scheme = rpcrdma::scheme::tcp;
  address.host = host.host();
  address.port = port;
  return address;
}

/// A connection to one program, whose calls block.
class tcp_client {
public:
  /// Waits until it has connected.
  tcp_client(const rpcrdma::url& server, std::uint32_t program, std::uint32_t version,
             std::chrono::seconds patience)
      : name_(server.to_string()), program_(program), version_(version), patience_(patience),
        engine_(context_),
        client_(
            engine_, server,
            {.transport = {.connect_timeout = patience},
             .reconnect_attempts = 0,
             .on_close = [this](const auto& /*link*/, const auto& why) { ended_ = why; },
             .reserved_port = program == MOUNT_PROGRAM && rpcrdma::cli::may_use_reserved_port()}) {
    while (!client_.connection().is_open() && !ended_)
      engine_.run_once();
    if (ended_)
      throw rpcrdma::exception(ended_);
  }

  template <class Arguments, class Results>
  void call(std::uint32_t procedure, xdr_routine<Arguments> routine, Arguments arguments,
            decoded<Results>& results) {
    rpcrdma::message request = client_.start_call(program_, version_, procedure,
                                                  {rpcrdma::wire::auth_flavor::sys, credential_});
    encode(request, routine, arguments);
    const rpcrdma::reply answer = exchange(std::move(request));
    if (!answer.header().succeeded())
      throw std::runtime_error(fmt::format("{} answered \"{}\"", name_, describe(answer.header())));
    if (!decoder(answer.results()).decode(results))
      throw std::runtime_error(name_ + ": the server's reply is malformed");
  }

private:
  rpcrdma::reply exchange(rpcrdma::message request) {
    std::optional<std::pair<rpcrdma::error, rpcrdma::reply>> outcome;
    client_.call(std::move(request), {.timeout = patience_},
                 [&](const rpcrdma::error& failure, rpcrdma::reply answer) {
                   outcome.emplace(failure, std::move(answer));
                 });
    while (!outcome)
      engine_.run_once();
    if (outcome->first)
      throw rpcrdma::exception(outcome->first);
    return std::move(outcome->second);
  }

  std::string name_;
  std::uint32_t program_;
  std::uint32_t version_;
  std::chrono::seconds patience_;
  std::vector<std::byte> credential_ = own_auth_sys();
  rpcrdma::error ended_;
  rpcrdma::context context_;
  rpcrdma::engine engine_;
  rpcrdma::client client_;
};

/// The port in a universal address, which ends in ".high.low" (RFC 5665, section 5.2.3), or 0.
std::uint16_t universal_port(const char* text) {
  const std::unique_ptr<netconfig, void (*)(netconfig*)> tcp6(::getnetconfigent("tcp6"),
                                                              ::freenetconfigent);
  netbuf* address = tcp6 ? ::uaddr2taddr(tcp6.get(), text) : nullptr;
  if (address == nullptr)
    return 0;
  const std::uint16_t port = ntohs(static_cast<sockaddr_in6*>(address->buf)->sin6_port);
  std::free(address->buf);
  std::free(address);
  return port;
}

/// The MOUNT port that the host's rpcbind names, or 0.
std::uint16_t registered_port(const rpcrdma::endpoint& host) {
  try {
    if (host.data()->sa_family == AF_INET) {
      decoded<u_int> port(xdr_u_int);
      tcp_client(tcp_url(host, PMAPPORT), PMAPPROG, PMAPVERS, rpcbind_patience)
          .call(PMAPPROC_GETPORT, xdr_pmap, pmap{MOUNT_PROGRAM, MOUNT_V3, IPPROTO_TCP, 0}, port);
      return static_cast<std::uint16_t>(*port);
    }
    std::string netid = "tcp6";
    std::string none;
    decoded<mountname> address(xdr_mountname); // Any short string.
    tcp_client(tcp_url(host, PMAPPORT), RPCBPROG, RPCBVERS, rpcbind_patience)
        .call(RPCBPROC_GETADDR, xdr_rpcb,
              rpcb{MOUNT_PROGRAM, MOUNT_V3, netid.data(), none.data(), none.data()}, address);
    return universal_port(*address);
  } catch (const std::runtime_error&) {
    return 0; // Many servers have no rpcbind.
  }
}

tcp_client connect_mount_service(const rpcrdma::url& server, std::optional<std::uint16_t> told) {
  std::vector<std::string> failures;
  for (const rpcrdma::endpoint& host : server.resolve()) {
    std::vector<std::uint16_t> ports{told.value_or(default_mount_port)};
    if (const std::uint16_t port = told ? 0 : registered_port(host); port != 0 && port != ports[0])
      ports.insert(ports.begin(), port);
    for (const std::uint16_t port : ports) {
      try {
        return {tcp_url(host, port), MOUNT_PROGRAM, MOUNT_V3, mount_patience};
      } catch (const std::runtime_error& failure) {
        failures.emplace_back(failure.what());
      }
    }
  }
  throw std::runtime_error(fmt::format("cannot reach the MOUNT service: {}{}",
                                       fmt::join(failures, "; "),
                                       told ? "" : " (--mount-port names another port)"));
}

/// Fills `root` if the server accepts `path`.
mountstat3 try_mount(tcp_client& service, std::string path, file_handle& root) {
  if (path.size() > MNTPATHLEN)
    return MNT3ERR_NAMETOOLONG;
  decoded<mountres3> result(xdr_mountres3);
  service.call(MOUNTPROC3_MNT, xdr_dirpath, path.data(), result);
  if (result->fhs_status == MNT3_OK) {
    const fhandle3& handle = result->mountres3_u.mountinfo.fhandle;
    root.assign(handle.fhandle3_val, handle.fhandle3_len);
    // The handle stays good. This only takes us off the server's advisory list of mounts.
    decoded<int> nothing(xdr_nothing);
    service.call(MOUNTPROC3_UMNT, xdr_dirpath, path.data(), nothing);
  }
  return result->fhs_status;
}

std::string refusal(mountstat3 status) {
  if (status == MNT3ERR_NAMETOOLONG)
    return std::generic_category().message(ENAMETOOLONG);
  // The low values are those of errno.
  return status <= MNT3ERR_INVAL ? std::generic_category().message(status)
                                 : fmt::format("MOUNT error {}", static_cast<unsigned>(status));
}

} // namespace

std::vector<std::byte> own_auth_sys() {
  AUTH* made = ::authunix_create_default();
  if (made == nullptr)
    throw std::runtime_error("cannot make an AUTH_SYS credential");
  const auto body = std::as_bytes(std::span(made->ah_cred.oa_base, made->ah_cred.oa_length));
  std::vector<std::byte> copy(body.begin(), body.end());
  auth_destroy(made);
  return copy;
}

file_handle mount_export(const rpcrdma::url& server, const std::string& path,
                         std::optional<std::uint16_t> mount_port) {
  tcp_client service = connect_mount_service(server, mount_port);
  file_handle root;
  if (const mountstat3 status = try_mount(service, path, root); status != MNT3_OK)
    throw std::runtime_error(
        fmt::format("{} refuses to mount {}: {}", server.host, path, refusal(status)));
  return root;
}

mount_point mount_above(const rpcrdma::url& server, std::optional<std::uint16_t> mount_port) {
  tcp_client service = connect_mount_service(server, mount_port);
  mount_point found;
  std::filesystem::path path = std::filesystem::path("/" + server.path).lexically_normal();
  for (path = "/" / path.relative_path();; path = path.parent_path()) {
    if (!path.has_filename() && path.has_relative_path())
      continue; // A trailing slash.
    found.path = path;
    const mountstat3 status = try_mount(service, found.path, found.root);
    if (status == MNT3_OK)
      return found;
    if (!path.has_relative_path())
      throw std::runtime_error(
          fmt::format("{} exports no directory that holds {} to this client: {}{}", server.host,
                      server.path, refusal(status),
                      status == MNT3ERR_ACCES && ::geteuid() != 0
                          ? " (for a user who is not root, an export needs the option insecure)"
                          : ""));
    found.below.insert(found.below.begin(), path.filename());
  }
}

} // namespace nfs3
