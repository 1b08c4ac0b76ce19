// SPDX-License-Identifier: BSD-3-Clause
#include "server/procedures.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <climits>

namespace nfs3 {
namespace {

/// A name in a directory that the caller may search.
struct entry_name {
  object& directory;
  std::string name;

  [[nodiscard]] bool is_dots() const { return name == "." || name == ".."; }
};

entry_name check_name(const call& c, object& directory, const char* decoded_name) {
  const std::string_view name = c.arguments.whole(decoded_name);
  require(directory.is(S_IFDIR), NFS3ERR_NOTDIR);
  require(c.caller.may(directory, X_OK), NFS3ERR_ACCES);
  require(name.size() <= NAME_MAX, NFS3ERR_NAMETOOLONG);
  require(!name.empty() && name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos,
          NFS3ERR_ACCES);
  return {directory, std::string(name)};
}

entry_name resolve_name(call& c, const diropargs3& where) {
  return check_name(c, c.resolve(where.dir), where.name);
}

object find_existing(const call& c, const entry_name& at) {
  std::optional<object> file = c.tree().child(at.directory, at.name);
  if (!file)
    throw failure(NFS3ERR_NOENT);
  return std::move(*file);
}

void check_may_add(const call& c, const entry_name& at) {
  require(!at.is_dots(), NFS3ERR_EXIST);
  if (!c.caller.may(at.directory, W_OK))
    throw failure(c.tree().child(at.directory, at.name) ? NFS3ERR_EXIST : NFS3ERR_ACCES);
}

void check_may_remove(const call& c, const object& directory, const object& file) {
  require(c.caller.may(directory, W_OK), NFS3ERR_ACCES);
  if ((directory.status().st_mode & S_ISVTX) != 0)
    require(c.caller.owns(file) || c.caller.owns(directory), NFS3ERR_PERM);
}

/// All four procedures that create have the results of CREATE.
void report_created(call& c, object& directory, object file) {
  file.refresh();
  handle_bytes handle = c.tree().handle_of(file);
  c.succeed(xdr_CREATE3resok, {{TRUE, {handle.view()}}, file.post_op(), directory.changes()});
  c.second = std::move(file);
  c.must_sync = true;
}

/// Runs `make(permissions)`, which is a system call, and gives the new file its owner and other
/// attributes. The directory is locked.
template <class Make>
void create_entry(call& c, const entry_name& at, sattr3 wanted, mode_t default_mode, Make make) {
  check_may_add(c, at);
  const mode_t mode = wanted.mode.set_it ? wanted.mode.set_mode3_u.mode : default_mode;
  checked(make(mode & ACCESSPERMS)); // No set-ID bit while the file is still the server's.
  object file = find_existing(c, at);

  try {
    const mode_t inherited = at.directory.status().st_mode & S_ISGID;
    if (!c.caller.is_server) {
      checked(::fchownat(file.fd(), "", c.caller.uid, inherited != 0 ? ~0U : c.caller.gid,
                         AT_EMPTY_PATH));
      file.refresh();
    }
    wanted.uid.set_it = wanted.uid.set_it && c.caller.is_root();
    wanted.gid.set_it =
        wanted.gid.set_it && (c.caller.is_root() || c.caller.in_group(wanted.gid.set_gid3_u.gid));
    wanted.size.set_it = wanted.size.set_it && file.is(S_IFREG);
    wanted.mode = {(mode & (S_ISUID | S_ISGID | S_ISVTX)) != 0,
                   {mode | (file.is(S_IFDIR) ? inherited : 0)}};
    apply_attributes(c.caller, file, wanted);
  } catch (const failure&) {
    ::unlinkat(at.directory.fd(), at.name.c_str(), file.is(S_IFDIR) ? AT_REMOVEDIR : 0);
    c.tree().unlinked(at.directory, at.name, file);
    throw;
  }
  report_created(c, at.directory, std::move(file));
}

/// An exclusive CREATE keeps its verifier in the file's times, until the client sets those. Some
/// file systems hold only 31 bits of seconds.
sattr3 verifier_as_times(const char* verifier) {
  const auto seconds = [&](std::size_t offset) {
    return rpcrdma::wire::load32(reinterpret_cast<const std::byte*>(verifier) + offset) & INT_MAX;
  };
  sattr3 times{};
  times.mtime = {SET_TO_CLIENT_TIME, {{seconds(0), 0}}};
  times.atime = {SET_TO_CLIENT_TIME, {{seconds(4), 0}}};
  return times;
}

void create_again(const call& c, createmode3 how, const sattr3& wanted, object& file) {
  require(how != GUARDED && file.is(S_IFREG), NFS3ERR_EXIST);
  if (how == EXCLUSIVE) {
    const fattr3 now = file.attributes();
    require(now.mtime.seconds == wanted.mtime.set_mtime_u.mtime.seconds &&
                now.atime.seconds == wanted.atime.set_atime_u.atime.seconds && now.size == 0,
            NFS3ERR_EXIST);
  } else if (wanted.size.set_it) { // As with open(), only the size applies to a file that exists.
    require(c.caller.owns(file) || c.caller.may(file, W_OK), NFS3ERR_ACCES);
    sattr3 size_only{};
    size_only.size = wanted.size;
    apply_attributes(c.caller, file, size_only);
  }
}

void remove_entry(call& c, const diropargs3& where, int flags) {
  const entry_name at = resolve_name(c, where);
  require(!at.is_dots(), at.name == ".." && flags != 0 ? NFS3ERR_EXIST : NFS3ERR_INVAL);
  const auto held = c.lock(at.directory);
  object file = find_existing(c, at);
  check_may_remove(c, at.directory, file);
  checked(::unlinkat(at.directory.fd(), at.name.c_str(), flags));
  c.tree().unlinked(at.directory, at.name, file);
  c.succeed(xdr_wcc_data, at.directory.changes());
  c.must_sync = true;
}

} // namespace

void serve(call& c, LOOKUP3args& args) {
  const entry_name at = resolve_name(c, args.what);
  const object file = find_existing(c, at);
  handle_bytes handle = c.tree().handle_of(file);
  c.succeed(xdr_LOOKUP3resok, {handle.view(), file.post_op(), at.directory.post_op()});
}

void serve(call& c, CREATE3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const auto& how = args.how.createhow3_u;
  const sattr3 wanted =
      args.how.mode == EXCLUSIVE ? verifier_as_times(how.verf) : how.obj_attributes;
  require(!at.is_dots(), NFS3ERR_EXIST);
  const auto held = c.lock(at.directory);
  if (std::optional<object> file = c.tree().child(at.directory, at.name)) {
    create_again(c, args.how.mode, wanted, *file);
    report_created(c, at.directory, std::move(*file));
    return;
  }
  create_entry(c, at, wanted, S_IRUSR | S_IWUSR, [&](mode_t mode) {
    return unique_fd(checked(::openat(at.directory.fd(), at.name.c_str(),
                                      O_CREAT | O_EXCL | O_RDONLY | O_CLOEXEC, mode)))
        .get();
  });
}

void serve(call& c, MKDIR3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const auto held = c.lock(at.directory);
  create_entry(c, at, args.attributes, S_IRWXU,
               [&](mode_t mode) { return ::mkdirat(at.directory.fd(), at.name.c_str(), mode); });
}

void serve(call& c, SYMLINK3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const char* text = args.symlink.symlink_data;
  const std::string_view whole = c.arguments.whole(text);
  require(!whole.empty() && whole == text, NFS3ERR_INVAL);
  const auto held = c.lock(at.directory);
  create_entry(c, at, args.symlink.symlink_attributes, ACCESSPERMS, [&](mode_t /*mode*/) {
    return ::symlinkat(text, at.directory.fd(), at.name.c_str());
  });
}

void serve(call& c, MKNOD3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const ftype3 type = args.what.type;
  const auto& what = args.what.mknoddata3_u;
  const bool is_device = type == NF3CHR || type == NF3BLK;
  require(is_device || type == NF3SOCK || type == NF3FIFO, NFS3ERR_BADTYPE);
  require(!is_device || c.caller.is_root(), NFS3ERR_PERM);

  const mode_t device_kind = type == NF3CHR ? S_IFCHR : S_IFBLK;
  const mode_t pipe_kind = type == NF3SOCK ? S_IFSOCK : S_IFIFO;
  const auto held = c.lock(at.directory);
  create_entry(c, at, is_device ? what.device.dev_attributes : what.pipe_attributes,
               S_IRUSR | S_IWUSR, [&](mode_t mode) {
                 const specdata3 spec = is_device ? what.device.spec : specdata3{};
                 return ::mknodat(at.directory.fd(), at.name.c_str(),
                                  mode | (is_device ? device_kind : pipe_kind),
                                  makedev(spec.specdata1, spec.specdata2));
               });
}

void serve(call& c, REMOVE3args& args) { remove_entry(c, args.object, 0); }

void serve(call& c, RMDIR3args& args) { remove_entry(c, args.object, AT_REMOVEDIR); }

void serve(call& c, RENAME3args& args) {
  const entry_name from = resolve_name(c, args.from);
  const entry_name to = resolve_name(c, args.to);
  require(!from.is_dots() && !to.is_dots(), NFS3ERR_INVAL);

  // Both directories, in the order of their mutexes, which may be one.
  const bool in_order = &c.tree().mutex_of(from.directory) < &c.tree().mutex_of(to.directory);
  object& later = in_order ? to.directory : from.directory;
  const auto held = c.lock(in_order ? from.directory : to.directory);
  std::unique_lock also_held(c.tree().mutex_of(later), std::defer_lock);
  if (also_held.mutex() != held.mutex())
    also_held.lock();
  later.refresh();

  const object file = find_existing(c, from);
  std::optional<object> replaced = c.tree().child(to.directory, to.name);
  check_may_remove(c, from.directory, file);
  if (replaced)
    check_may_remove(c, to.directory, *replaced);
  else
    check_may_add(c, to);
  if (file.is(S_IFDIR) && from.directory.status().st_ino != to.directory.status().st_ino)
    require(c.caller.may(file, W_OK), NFS3ERR_ACCES); // Its ".." changes.

  c.tree().rename(from.directory, from.name, file, to.directory, to.name);
  if (replaced && replaced->status().st_ino != file.status().st_ino)
    c.tree().unlinked(to.directory, to.name, *replaced);
  c.succeed(xdr_RENAME3resok, {from.directory.changes(), to.directory.changes()});
  c.must_sync = true;
}

void serve(call& c, LINK3args& args) {
  object& file = c.resolve(args.file);
  const entry_name at = resolve_name(c, args.link);
  require(!file.is(S_IFDIR), NFS3ERR_ISDIR);
  // Linux's rule for protected_hardlinks.
  require(c.caller.owns(file) || (file.is(S_IFREG) && c.caller.may(file, R_OK | W_OK)),
          NFS3ERR_PERM);
  const auto held = c.lock(at.directory);
  check_may_add(c, at);
  // This follows the link in /proc to the file, and no further even if that is a symlink.
  checked(::linkat(AT_FDCWD, file.proc_path().c_str(), at.directory.fd(), at.name.c_str(),
                   AT_SYMLINK_FOLLOW));
  c.succeed(xdr_LINK3resok, {find_existing(c, at).post_op(), at.directory.changes()});
  c.must_sync = true;
}

} // namespace nfs3
