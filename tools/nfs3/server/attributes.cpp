// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/procedures.hpp"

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

void set_size(const call& c, const object& file, size3 size) {
  require(file.is(S_IFREG), file.is(S_IFDIR) ? NFS3ERR_ISDIR : NFS3ERR_INVAL);
  require(c.owns_or_may(file, W_OK), NFS3ERR_ACCES);
  require(size <= max_file_size, NFS3ERR_FBIG);
  checked(::ftruncate(c.server->files.for_writing(file)->get(), static_cast<off_t>(size)));
}

void set_mode(const call& c, const object& file, mode_t mode) {
  if (open_files::is_locked_out(file, mode))
    if (rpcrdma::posix::descriptor opened = reopen(file.fd(), O_RDWR, rights::of_caller))
      c.server->files.keep(file, std::move(opened)); // A client may have it open for writing.
  checked(::chmod(file.proc_path().c_str(), mode & ALLPERMS));
}

void set_times(const call& c, const object& file, const std::array<timespec, 2>& times) {
  const auto is_given = [](const timespec& time) {
    return time.tv_nsec != UTIME_NOW && time.tv_nsec != UTIME_OMIT;
  };
  // Whoever may write to a file may set its times to the present. utimensat() allows that only for
  // both at once, but a client that truncates a file sets just the one.
  std::optional<server_capabilities> for_one_time;
  if (std::ranges::none_of(times, is_given)) {
    require(c.owns_or_may(file, W_OK), NFS3ERR_ACCES);
    for_one_time.emplace();
  }
  int result = ::utimensat(file.fd(), "", times.data(), AT_EMPTY_PATH);
  if (result != 0 && errno == EPERM && for_one_time) // A server that is not root has to set both.
    result = ::utimensat(file.fd(), "", nullptr, AT_EMPTY_PATH);
  checked(result);
}

} // namespace

change_guard::change_guard(const call& c, object& file) : held_(c.server->changing, file) {
  // Without index=on, overlayfs copies up only one name of a file that has several, as a new file.
  // The handle does not say which name the client means, so the client has to look that up again.
  const ino_t inode = file.status().st_ino;
  if (c.tree().volume().is_overlay() && file.is(S_IFREG) && file.status().st_nlink > 1 &&
      c.owns_or_may(file, W_OK))
    (void)reopen(file.fd(), O_WRONLY, rights::of_server);
  file.refresh();
  require(file.status().st_ino == inode, NFS3ERR_STALE);
}

void apply_attributes(const call& c, object& file, const sattr3& wanted) {
  const std::array times{time_to_set(wanted.atime.set_it, wanted.atime.set_atime_u.atime),
                         time_to_set(wanted.mtime.set_it, wanted.mtime.set_mtime_u.mtime)};
  // Each step would undo part of a later one, were it to come after it.
  if (wanted.size.set_it)
    set_size(c, file, wanted.size.set_size3_u.size);
  mode_t mode = wanted.mode.set_mode3_u.mode;
  if (wanted.uid.set_it || wanted.gid.set_it) {
    checked(::fchownat(file.fd(), "", wanted.uid.set_it ? wanted.uid.set_uid3_u.uid : ~0U,
                       wanted.gid.set_it ? wanted.gid.set_gid3_u.gid : ~0U, AT_EMPTY_PATH));
    if (!file.is(S_IFDIR)) // A change of owner takes the set-ID bits away, even from a new mode.
      mode &= (mode & S_IXGRP) != 0 ? ~mode_t{S_ISUID | S_ISGID} : ~mode_t{S_ISUID};
  }
  if (wanted.mode.set_it && !file.is(S_IFLNK))
    set_mode(c, file, mode);
  if (times[0].tv_nsec != UTIME_OMIT || times[1].tv_nsec != UTIME_OMIT)
    set_times(c, file, times);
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
  apply_attributes(c, file, args.new_attributes);
  c.succeed(xdr_SETATTR3resok, {file.changes()});
  c.must_sync = true;
}

void serve(call& c, ACCESS3args& args) {
  const object& file = c.resolve(args.object);
  const bool is_directory = file.is(S_IFDIR);
  uint32 granted = 0;
  if (file.allows(R_OK))
    granted |= ACCESS3_READ;
  if (file.allows(X_OK))
    granted |= is_directory ? ACCESS3_LOOKUP : ACCESS3_EXECUTE;
  if (!c.server->rules.read_only && file.allows(is_directory ? W_OK | X_OK : W_OK))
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
