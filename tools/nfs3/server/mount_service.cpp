// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/mount_service.hpp"

#include "common/console.hpp"

#include <algorithm>

namespace nfs3 {
namespace {

std::filesystem::path tidy(const std::filesystem::path& path) {
  return ("/" / path.relative_path() / "").lexically_normal().parent_path();
}

} // namespace

mount_service::mount_service(export_tree& tree, const export_rules& rules,
                             const std::filesystem::path& path,
                             const std::vector<rpcrdma::endpoint>& hosts, std::uint16_t port)
    : tree_(tree), rules_(rules), spellings_{tidy(absolute(path)), canonical(path)},
      server_({spellings_[0], std::bind_front(&mount_service::admits, this),
               std::bind_front(&mount_service::mount, this)},
              hosts, port),
      thread_([this] { run(); }) {}

void mount_service::run() noexcept {
  for (;;) {
    try {
      return server_.engine().run();
    } catch (const std::exception& thrown) {
      rpcrdma::cli::say_limited(thrown.what()); // That connection has closed.
    }
  }
}

bool mount_service::admits(const rpcrdma::endpoint& address) const {
  const bool is_allowed = rules_.allowed.admits(address);
  if (!is_allowed)
    rpcrdma::cli::say_refused(address, "not in --allow");
  return is_allowed;
}

mount_answer mount_service::mount(std::string_view path, const rpcrdma::request& call) const try {
  const rpcrdma::connection& link = call.connection();
  if (!link.user_data())
    link.set_user_data(
        std::make_shared<peer>(rules_, rpcrdma::scheme::tcp, link.info().peer, link.info().local));
  const std::optional<identity> claimed = identity::claimed_by(call.header().credential);
  require(claimed && std::static_pointer_cast<peer>(link.user_data())->act_for(*claimed),
          NFS3ERR_ACCES);
  const handle_bytes root = find_directory(path).handle.encode();
  return {.root = {root.bytes.begin(), root.bytes.end()}};
} catch (const failure& failed) {
  // These have the same numbers in MOUNT as in NFS.
  constexpr std::array shared{NFS3ERR_NOENT, NFS3ERR_ACCES, NFS3ERR_NOTDIR, NFS3ERR_NAMETOOLONG};
  return {std::ranges::count(shared, failed.status) != 0 ? failed.status : NFS3ERR_IO};
}

/// The export, or a directory in it that the caller could reach by LOOKUP.
object mount_service::find_directory(std::string_view path) const {
  require(path.starts_with('/') && path.find('\0') == std::string_view::npos, NFS3ERR_ACCES);
  for (const std::filesystem::path& top : spellings_) {
    const std::filesystem::path inside = tidy(path).lexically_relative(top);
    if (inside.empty() || *inside.begin() == "..")
      continue;
    object directory = tree_.root();
    for (const std::filesystem::path& name : inside) {
      if (name == ".")
        continue;
      std::optional<object> next = tree_.child(directory, name);
      if (!next || !next->is(S_IFDIR))
        throw failure(next ? NFS3ERR_NOTDIR : NFS3ERR_NOENT);
      directory = std::move(*next);
    }
    return directory;
  }
  throw failure(NFS3ERR_ACCES);
}

} // namespace nfs3
