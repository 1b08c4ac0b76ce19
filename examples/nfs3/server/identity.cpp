// SPDX-License-Identifier: BSD-3-Clause
#include "server/identity.hpp"

#include <algorithm>
#include <span>

namespace nfs3 {
namespace {

bool parse_auth_sys(std::span<const std::byte> body, identity& out) {
  std::array<char, MAX_MACHINE_NAME + 1> machine{};
  authunix_parms fields{};
  fields.aup_machname = machine.data(); // Given memory, the routine allocates none.
  fields.aup_gids = out.more_gids.data();

  XDR stream{};
  ::xdrmem_create(&stream, const_cast<char*>(reinterpret_cast<const char*>(body.data())),
                  static_cast<u_int>(body.size()), XDR_DECODE);
  if (!::xdr_authunix_parms(&stream, &fields))
    return false;
  // To chown(), -1 would mean "stay root's".
  const auto valid = [](unsigned id) { return id == ~0U ? identity::nobody : id; };
  out.uid = valid(fields.aup_uid);
  out.gid = valid(fields.aup_gid);
  out.more_count = fields.aup_len;
  return true;
}

} // namespace

std::optional<identity> identity::of(const rpcrdma::wire::auth& credential) {
  using rpcrdma::wire::auth_flavor;
  static const identity self{.uid = ::geteuid(), .gid = ::getegid(), .is_server = true};
  identity caller;
  if (credential.flavor == auth_flavor::sys ? !parse_auth_sys(credential.body, caller)
                                            : credential.flavor != auth_flavor::none)
    return std::nullopt;
  return self.is_root() ? caller : self;
}

bool identity::in_group(gid_t wanted) const noexcept {
  const auto listed = std::span(more_gids).first(more_count);
  return gid == wanted || std::ranges::find(listed, wanted) != listed.end() ||
         (is_server && ::group_member(wanted) != 0);
}

bool identity::may(const object& file, unsigned wanted) const noexcept {
  const struct stat& status = file.status();
  if (is_root())
    return (wanted & X_OK) == 0 || file.is(S_IFDIR) ||
           (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
  unsigned granted = status.st_mode;
  if (uid == status.st_uid)
    granted >>= 6U;
  else if (in_group(status.st_gid))
    granted >>= 3U;
  return (granted & wanted) == wanted;
}

} // namespace nfs3
