// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/mount_client.hpp"

#include "common/nfs/xdr.hpp"
#include "posix/descriptor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mount3.h>
#include <rpc/pmap_prot.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace nfs3 {
namespace {

constexpr timeval rpcbind_patience{1, 0};
constexpr timeval mount_patience{5, 0};

bool_t xdr_nothing(XDR* /*stream*/, int* /*unused*/) { return TRUE; }

/// A libtirpc client on a connection of our own: `clnt_create` cannot bound the time to connect.
class tcp_client {
public:
  tcp_client(const rpcrdma::endpoint& host, std::uint16_t port, rpcprog_t program,
             rpcvers_t version, timeval patience)
      : patience_(patience) {
    sockaddr_in6 address{}; // The port is at the same place in both families.
    std::memcpy(&address, host.data(), host.size());
    address.sin6_port = htons(port);
    const auto* peer = reinterpret_cast<const sockaddr*>(&address);
    name_ = rpcrdma::endpoint(*peer).to_string();

    socket_ = rpcrdma::posix::descriptor(::socket(peer->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (program == MOUNT_PROGRAM && ::geteuid() == 0)
      ::bindresvport_sa(socket_.get(), nullptr); // Only a `secure` export minds if this fails.
    if (!socket_ || ::connect(socket_.get(), peer, host.size()) != 0)
      throw std::system_error(errno == EINPROGRESS ? ETIMEDOUT : errno, std::generic_category(),
                              name_);

    const netbuf remote{host.size(), host.size(), &address};
    client_.reset(::clnt_vc_create(socket_.get(), &remote, program, version, 0, 0));
    if (!client_)
      throw std::runtime_error(::clnt_spcreateerror(name_.c_str()));
    if (AUTH* identity = ::authunix_create_default())
      client_->cl_auth = identity;
  }

  template <class Arguments, class Results>
  void call(rpcproc_t procedure, xdr_routine<Arguments> encode, Arguments arguments,
            decoded<Results>& results) {
    const clnt_stat status =
        client_->cl_ops->cl_call(client_.get(), procedure, untyped(encode), &arguments,
                                 untyped(results.coder()), &*results, patience_);
    if (status != RPC_SUCCESS)
      throw std::runtime_error(fmt::format("{}: {}", name_, ::clnt_sperrno(status)));
  }

private:
  struct destroy {
    void operator()(CLIENT* client) const noexcept {
      auth_destroy(client->cl_auth);
      clnt_destroy(client);
    }
  };

  timeval patience_;
  std::string name_;
  rpcrdma::posix::descriptor socket_;
  std::unique_ptr<CLIENT, destroy> client_;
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
      tcp_client(host, PMAPPORT, PMAPPROG, PMAPVERS, rpcbind_patience)
          .call(PMAPPROC_GETPORT, xdr_pmap, pmap{MOUNT_PROGRAM, MOUNT_V3, IPPROTO_TCP, 0}, port);
      return static_cast<std::uint16_t>(*port);
    }
    std::string netid = "tcp6";
    std::string none;
    decoded<mountname> address(xdr_mountname); // Any short string.
    tcp_client(host, PMAPPORT, RPCBPROG, RPCBVERS, rpcbind_patience)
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
        return {host, port, MOUNT_PROGRAM, MOUNT_V3, mount_patience};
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
