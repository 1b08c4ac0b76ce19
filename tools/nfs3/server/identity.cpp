// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/identity.hpp"

#include <linux/capability.h>
#include <rpc/rpc.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace nfs3 {
namespace {

/// Whom this thread acts for. It is empty on a thread that has the server's own identity.
thread_local std::optional<identity> acting_for;

bool parse_auth_sys(std::span<const std::byte> body, identity& out) {
  static_assert(sizeof out.more_gids == NGRPS * sizeof(gid_t));
  std::array<char, MAX_MACHINE_NAME + 1> machine{};
  authunix_parms fields{};
  fields.aup_machname = machine.data(); // Given memory, the routine allocates none.
  fields.aup_gids = out.more_gids.data();

  XDR stream{};
  ::xdrmem_create(&stream, const_cast<char*>(reinterpret_cast<const char*>(body.data())),
                  static_cast<u_int>(body.size()), XDR_DECODE);
  if (!::xdr_authunix_parms(&stream, &fields))
    return false;
  // To the kernel, -1 means "no change", which would leave the thread as root.
  const auto valid = [](unsigned id) { return id == ~0U ? identity::nobody : id; };
  out.uid = valid(fields.aup_uid);
  out.gid = valid(fields.aup_gid);
  out.more_count = fields.aup_len;
  for (gid_t& group : out.groups())
    group = valid(group);
  return true;
}

/// Gives this thread all the capabilities that it is permitted, or none. Changing the user ID alone
/// would leave CAP_SYS_RESOURCE, with which a write passes any quota.
bool set_capabilities(bool all) noexcept {
  __user_cap_header_struct this_thread{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &this_thread, sets.data()) != 0)
    return false;
  for (__user_cap_data_struct& set : sets)
    set.effective = all ? set.permitted : 0;
  return ::syscall(SYS_capset, &this_thread, sets.data()) == 0;
}

bool set_ids(const identity& user) noexcept {
  // The C library's setgroups() would change every thread. Root needs no groups, which lets it
  // serve in a user namespace that denies this call.
  if (::syscall(SYS_setgroups, user.more_count, user.more_gids.data()) != 0 && !user.is_root())
    return false;
  // These two report no error. They return the ID from before, so a second call shows the result.
  ::setfsgid(user.gid);
  ::setfsuid(user.uid);
  return static_cast<gid_t>(::setfsgid(~0U)) == user.gid &&
         static_cast<uid_t>(::setfsuid(~0U)) == user.uid;
}

bool lacks_capabilities() noexcept { return acting_for && !acting_for->is_root(); }

} // namespace

std::optional<identity> identity::claimed_by(const rpcrdma::wire::auth& credential) {
  using rpcrdma::wire::auth_flavor;
  identity caller;
  if (credential.flavor == auth_flavor::sys ? !parse_auth_sys(credential.body, caller)
                                            : credential.flavor != auth_flavor::none)
    return std::nullopt;
  return caller;
}

const identity& identity::of_server() {
  static const identity self{.uid = ::geteuid(), .gid = ::getegid()};
  return self;
}

bool act_as(const identity& user) noexcept {
  if (!identity::of_server().is_root() || acting_for == user)
    return true;
  acting_for.reset();
  if (!set_capabilities(true) || !set_ids(user) || !set_capabilities(user.is_root()))
    return false;
  acting_for = user;
  return true;
}

server_capabilities::server_capabilities() noexcept {
  if (lacks_capabilities())
    set_capabilities(true);
}

server_capabilities::~server_capabilities() {
  const int error_of_last_call = errno;
  if (lacks_capabilities() && !set_capabilities(false))
    std::abort(); // To go on would be to serve a user as root.
  errno = error_of_last_call;
}

} // namespace nfs3
