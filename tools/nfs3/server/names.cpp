// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/procedures.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <climits>

namespace nfs3 {
namespace {

/// One component of a path, and the directory that it is in.
struct entry_name {
  object& directory;
  std::string name;

  [[nodiscard]] bool is_dots() const { return name == "." || name == ".."; }
};

entry_name check_name(const call& c, object& directory, const char* decoded_name) {
  const std::string_view name = c.arguments.whole(decoded_name);
  require(directory.is(S_IFDIR), NFS3ERR_NOTDIR);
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

/// If there is no descriptor or memory for it just now, the name goes again. The client repeats
/// such a call, and would otherwise be told that the name exists.
object find_created(const call& c, const entry_name& at, int unlink_flags = 0) {
  try {
    return find_existing(c, at);
  } catch (const failure& failed) {
    if (failed.status == NFS3ERR_JUKEBOX)
      ::unlinkat(at.directory.fd(), at.name.c_str(), unlink_flags);
    throw;
  }
}

/// All four procedures that create have the results of CREATE.
void report_created(call& c, object& directory, object file) {
  file.refresh();
  handle_bytes handle = file.handle.encode();
  c.succeed(xdr_CREATE3resok, {{TRUE, {handle.view()}}, file.post_op(), directory.changes()});
  c.second = std::move(file);
  c.must_sync = true;
}

mode_t mode_of(const sattr3& wanted, mode_t otherwise) {
  return wanted.mode.set_it ? wanted.mode.set_mode3_u.mode & ALLPERMS : otherwise;
}

/// Gives a file that has just been made, with its mode, the rest of its attributes. The directory
/// is locked.
void finish_creating(call& c, const entry_name& at, object file, sattr3 wanted) {
  // As in the kernel's server, only root can choose the owner and the group. Some clients send a
  // group always, which would defeat a set-group-ID directory.
  wanted.uid.set_it = wanted.uid.set_it && c.caller.is_root();
  wanted.gid.set_it = wanted.gid.set_it && c.caller.is_root();
  wanted.size.set_it = wanted.size.set_it && file.is(S_IFREG) && wanted.size.set_size3_u.size != 0;
  wanted.mode.set_it = FALSE;
  try {
    apply_attributes(c, file, wanted);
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
    sattr3 size_only{};
    size_only.size = wanted.size;
    const auto held = c.lock(file);
    apply_attributes(c, file, size_only);
  }
}

void remove_entry(call& c, const diropargs3& where, int flags) {
  const entry_name at = resolve_name(c, where);
  require(!at.is_dots(), at.name == ".." && flags != 0 ? NFS3ERR_EXIST : NFS3ERR_INVAL);
  // Freeing a large file takes long. It happens when this closes, so that is after the lock has
  // gone.
  std::optional<object> file;
  const auto held = c.lock(at.directory);
  file = find_existing(c, at);
  checked(::unlinkat(at.directory.fd(), at.name.c_str(), flags));
  c.tree().unlinked(at.directory, at.name, *file);
  c.succeed(xdr_wcc_data, at.directory.changes());
  c.must_sync = true;
}

} // namespace

void serve(call& c, LOOKUP3args& args) {
  const entry_name at = resolve_name(c, args.what);
  const object file = find_existing(c, at);
  handle_bytes handle = file.handle.encode();
  c.succeed(xdr_LOOKUP3resok, {handle.view(), file.post_op(), at.directory.post_op()});
}

void serve(call& c, CREATE3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const auto& how = args.how.createhow3_u;
  const sattr3 wanted =
      args.how.mode == EXCLUSIVE ? verifier_as_times(how.verf) : how.obj_attributes;
  require(!at.is_dots(), NFS3ERR_EXIST);
  std::optional<change_guard> held(std::in_place, c, at.directory);
  if (std::optional<object> file = c.tree().child(at.directory, at.name)) {
    held.reset(); // Calls on the directory's other names need not wait for this file.
    create_again(c, args.how.mode, wanted, *file);
    at.directory.refresh(); // Whatever has changed in it meanwhile is not this call's doing.
    report_created(c, at.directory, std::move(*file));
    return;
  }
  rpcrdma::posix::descriptor opened(
      checked(::openat(at.directory.fd(), at.name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
                       mode_of(wanted, S_IRUSR | S_IWUSR))));
  object file = find_created(c, at);
  struct stat made{};
  checked(::fstat(opened.get(), &made));
  require(made.st_ino == file.status().st_ino, NFS3ERR_EXIST); // A local program has replaced it.
  if (open_files::is_locked_out(file, made.st_mode))
    c.server->files.keep(file, std::move(opened));
  finish_creating(c, at, std::move(file), wanted);
}

void serve(call& c, MKDIR3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const auto held = c.lock(at.directory);
  checked(::mkdirat(at.directory.fd(), at.name.c_str(), mode_of(args.attributes, S_IRWXU)));
  finish_creating(c, at, find_created(c, at, AT_REMOVEDIR), args.attributes);
}

void serve(call& c, SYMLINK3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const char* text = args.symlink.symlink_data;
  const std::string_view whole = c.arguments.whole(text);
  require(!whole.empty() && whole == text, NFS3ERR_INVAL);
  const auto held = c.lock(at.directory);
  checked(::symlinkat(text, at.directory.fd(), at.name.c_str()));
  finish_creating(c, at, find_created(c, at), args.symlink.symlink_attributes);
}

void serve(call& c, MKNOD3args& args) {
  const entry_name at = resolve_name(c, args.where);
  const ftype3 type = args.what.type;
  const auto& what = args.what.mknoddata3_u;
  const bool is_device = type == NF3CHR || type == NF3BLK;
  require(is_device || type == NF3SOCK || type == NF3FIFO, NFS3ERR_BADTYPE);

  const mode_t device_kind = type == NF3CHR ? S_IFCHR : S_IFBLK;
  const mode_t pipe_kind = type == NF3SOCK ? S_IFSOCK : S_IFIFO;
  const sattr3& wanted = is_device ? what.device.dev_attributes : what.pipe_attributes;
  const specdata3 spec = is_device ? what.device.spec : specdata3{};
  // Linux lets any user make the character device 0, 0, which hides a file on overlayfs.
  require(!is_device || c.caller.is_root(), NFS3ERR_PERM);
  const auto held = c.lock(at.directory);
  checked(::mknodat(at.directory.fd(), at.name.c_str(),
                    mode_of(wanted, S_IRUSR | S_IWUSR) | (is_device ? device_kind : pipe_kind),
                    makedev(spec.specdata1, spec.specdata2)));
  finish_creating(c, at, find_created(c, at), wanted);
}

void serve(call& c, REMOVE3args& args) { remove_entry(c, args.object, 0); }

void serve(call& c, RMDIR3args& args) { remove_entry(c, args.object, AT_REMOVEDIR); }

void serve(call& c, RENAME3args& args) {
  const entry_name from = resolve_name(c, args.from);
  const entry_name to = resolve_name(c, args.to);
  require(!from.is_dots() && !to.is_dots(), NFS3ERR_INVAL);

  std::optional<object> replaced; // It outlasts the locks, as in `remove_entry`.
  // Both directories, in the order of their keys. They may be one.
  const auto order = file_locks::key_of(from.directory) <=> file_locks::key_of(to.directory);
  object& later = std::is_lt(order) ? to.directory : from.directory;
  const auto held = c.lock(std::is_lt(order) ? from.directory : to.directory);
  std::optional<change_guard> also_held;
  if (std::is_neq(order))
    also_held.emplace(c, later);
  later.refresh();

  const object file = find_existing(c, from);
  replaced = c.tree().child(to.directory, to.name);
  const bool is_same_file = replaced && replaced->handle == file.handle;
  if (is_same_file) // renameat() then does nothing, and checks nothing.
    require(from.directory.allows(W_OK) && to.directory.allows(W_OK), NFS3ERR_ACCES);
  c.tree().rename(from.directory, from.name, file, to.directory, to.name);
  if (replaced && !is_same_file)
    c.tree().unlinked(to.directory, to.name, *replaced);
  c.succeed(xdr_RENAME3resok, {from.directory.changes(), to.directory.changes()});
  c.must_sync = true;
}

void serve(call& c, LINK3args& args) {
  object& file = c.resolve(args.file);
  const entry_name at = resolve_name(c, args.link);
  require(!file.is(S_IFDIR), NFS3ERR_ISDIR);
  const auto held = c.lock(at.directory);
  // This follows the link in /proc to the file, and no further even if that is a symlink.
  checked(::linkat(AT_FDCWD, file.proc_path().c_str(), at.directory.fd(), at.name.c_str(),
                   AT_SYMLINK_FOLLOW));
  c.succeed(xdr_LINK3resok, {find_created(c, at).post_op(), at.directory.changes()});
  c.must_sync = true;
}

} // namespace nfs3
