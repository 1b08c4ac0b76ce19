// SPDX-License-Identifier: BSD-3-Clause
#include "server/procedures.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <limits>

namespace nfs3 {
namespace {

constexpr size3 max_file_size = std::numeric_limits<off_t>::max();

timespec time_to_set(time_how how, const nfstime3& time) {
  if (how != SET_TO_CLIENT_TIME)
    return {0, how == SET_TO_SERVER_TIME ? UTIME_NOW : UTIME_OMIT};
  require(time.nseconds < 1'000'000'000, NFS3ERR_INVAL);
  return {static_cast<time_t>(time.seconds), static_cast<long>(time.nseconds)};
}

/// The rules of chmod(), chown(), truncate() and utimensat().
void check_may_set(const identity& caller, const object& file, const sattr3& wanted) {
  const struct stat& now = file.status();
  const auto is_set = [&](time_how how) {
    return wanted.atime.set_it == how || wanted.mtime.set_it == how;
  };
  if (wanted.uid.set_it && wanted.uid.set_uid3_u.uid != now.st_uid)
    require(caller.is_root(), NFS3ERR_PERM);
  if (const gid3 gid = wanted.gid.set_gid3_u.gid; wanted.gid.set_it && gid != now.st_gid)
    require(caller.is_root() || caller.in_group(gid), NFS3ERR_PERM);
  if (wanted.mode.set_it || wanted.uid.set_it || wanted.gid.set_it || is_set(SET_TO_CLIENT_TIME))
    require(caller.owns(file), NFS3ERR_PERM);
  if (wanted.size.set_it || is_set(SET_TO_SERVER_TIME))
    require(caller.owns(file) || caller.may(file, W_OK), NFS3ERR_ACCES);
}

} // namespace

void drop_set_id_bits(const identity& caller, const object& file) {
  const mode_t mode = file.status().st_mode;
  const mode_t bits = (mode & S_IXGRP) != 0 ? S_ISUID | S_ISGID : S_ISUID;
  if ((mode & bits) != 0 && !caller.is_root() && !caller.is_server)
    file.set_mode(mode & ~bits);
}

void apply_attributes(const identity& caller, object& file, const sattr3& wanted) {
  const std::array times{time_to_set(wanted.atime.set_it, wanted.atime.set_atime_u.atime),
                         time_to_set(wanted.mtime.set_it, wanted.mtime.set_mtime_u.mtime)};
  // Each step would undo part of a later one, were it to come after it.
  if (wanted.size.set_it) {
    const size3 size = wanted.size.set_size3_u.size;
    require(file.is(S_IFREG), file.is(S_IFDIR) ? NFS3ERR_ISDIR : NFS3ERR_INVAL);
    require(size <= max_file_size, NFS3ERR_FBIG);
    drop_set_id_bits(caller, file);
    checked(::ftruncate(file.open(O_WRONLY).get(), static_cast<off_t>(size)));
  }
  const gid_t gid = wanted.gid.set_it ? wanted.gid.set_gid3_u.gid : ~0U;
  if (wanted.uid.set_it || wanted.gid.set_it)
    checked(::fchownat(file.fd(), "", wanted.uid.set_it ? wanted.uid.set_uid3_u.uid : ~0U, gid,
                       AT_EMPTY_PATH));
  if (wanted.mode.set_it && !file.is(S_IFLNK)) {
    const bool is_member =
        caller.is_root() || caller.in_group(gid != ~0U ? gid : file.status().st_gid);
    file.set_mode(wanted.mode.set_mode3_u.mode & (is_member ? ~0U : ~mode_t{S_ISGID}));
  }
  if (times[0].tv_nsec != UTIME_OMIT || times[1].tv_nsec != UTIME_OMIT)
    checked(::utimensat(file.fd(), "", times.data(), AT_EMPTY_PATH));
}

void serve(call& c, GETATTR3args& args) {
  c.succeed(xdr_GETATTR3resok, {c.resolve(args.object).attributes()});
}

void serve(call& c, SETATTR3args& args) {
  object& file = c.resolve(args.object);
  const auto held = c.lock(file);
  if (args.guard.check) {
    const nfstime3 expected = args.guard.sattrguard3_u.obj_ctime;
    const nfstime3 actual = to_nfs(file.status().st_ctim);
    require(actual.seconds == expected.seconds && actual.nseconds == expected.nseconds,
            NFS3ERR_NOT_SYNC);
  }
  check_may_set(c.caller, file, args.new_attributes);
  apply_attributes(c.caller, file, args.new_attributes);
  c.succeed(xdr_SETATTR3resok, {file.changes()});
  c.must_sync = true;
}

void serve(call& c, ACCESS3args& args) {
  const object& file = c.resolve(args.object);
  const bool is_directory = file.is(S_IFDIR);
  uint32 granted = 0;
  if (c.caller.may(file, R_OK))
    granted |= ACCESS3_READ;
  if (c.caller.may(file, X_OK))
    granted |= is_directory ? ACCESS3_LOOKUP : ACCESS3_EXECUTE;
  if (c.caller.may(file, is_directory ? W_OK | X_OK : W_OK))
    granted |= ACCESS3_MODIFY | ACCESS3_EXTEND | (is_directory ? ACCESS3_DELETE : 0U);
  c.succeed(xdr_ACCESS3resok, {file.post_op(), granted & args.access});
}

void serve(call& c, FSSTAT3args& args) {
  const object& file = c.resolve(args.fsroot);
  struct statvfs space{};
  checked(::fstatvfs(file.fd(), &space));
  c.succeed(xdr_FSSTAT3resok, {.obj_attributes = file.post_op(),
                               .tbytes = space.f_blocks * space.f_frsize,
                               .fbytes = space.f_bfree * space.f_frsize,
                               .abytes = space.f_bavail * space.f_frsize,
                               .tfiles = space.f_files,
                               .ffiles = space.f_ffree,
                               .afiles = space.f_favail,
                               .invarsec = 0});
}

void serve(call& c, FSINFO3args& args) {
  const uint32 most = c.server->max_transfer;
  const uint32 page = std::min(most, 4096U);
  c.succeed(xdr_FSINFO3resok,
            {.obj_attributes = c.resolve(args.fsroot).post_op(),
             .rtmax = most,
             .rtpref = most,
             .rtmult = page,
             .wtmax = most,
             .wtpref = most,
             .wtmult = page,
             .dtpref = std::min(most, 65536U),
             .maxfilesize = max_file_size,
             .time_delta = {0, 1},
             .properties = FSF3_LINK | FSF3_SYMLINK | FSF3_HOMOGENEOUS | FSF3_CANSETTIME});
}

void serve(call& c, PATHCONF3args& args) {
  const object& file = c.resolve(args.object);
  c.succeed(xdr_PATHCONF3resok,
            {.obj_attributes = file.post_op(),
             .linkmax = static_cast<uint32>(::fpathconf(file.fd(), _PC_LINK_MAX)),
             .name_max = static_cast<uint32>(::fpathconf(file.fd(), _PC_NAME_MAX)),
             .no_trunc = TRUE,
             .chown_restricted = TRUE,
             .case_insensitive = FALSE,
             .case_preserving = TRUE});
}

} // namespace nfs3
