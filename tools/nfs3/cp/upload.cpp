// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"
#include "nfs3/cp/copy.hpp"
#include "nfs3/cp/pipelines.hpp"
#include "nfs3/cp/progress.hpp"
#include "posix/descriptor.hpp"

#include <fmt/format.h>

#include <fcntl.h>

#include <limits>
#include <tuple>

namespace nfs3 {
namespace {

remote_place find_destination(const copy_job& job) {
  remote_place place = job.find(job.remote.path);
  if (place.file && place.file->attributes.type == NF3DIR)
    place = job.find(job.remote.path / job.local.filename());
  if (!place.file && place.through_link)
    throw dangling_link(job.server.name());
  if (place.file && place.file->attributes.type != NF3REG)
    throw std::runtime_error(
        fmt::format("{}: {} is not a regular file", job.server.name(), place.name));
  return place;
}

/// A server lets the owner of a file write it whatever its mode. cp would be refused.
void check_writable(session& server, const remote_file& file) {
  ACCESS3resok granted{};
  server.call(NFSPROC3_ACCESS, xdr_ACCESS3args, {as_fh(file.handle), ACCESS3_MODIFY},
              [&](decoder& results) { server.expect(results.decode(xdr_ACCESS3resok, granted)); });
  if ((granted.access & ACCESS3_MODIFY) == 0)
    throw status_error(server.name(), NFS3ERR_ACCES);
}

/// What cp gives a new file: the source's permissions, less the umask.
mode_t mode_for_copy(const struct stat& source) {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return (S_ISREG(source.st_mode) ? source.st_mode : DEFFILEMODE) & ACCESSPERMS & ~mask;
}

/// Where an upload goes. Unless it is kept, the destination stays as it was.
class remote_output {
public:
  remote_output(session& server, remote_place place) : server_(server), place_(std::move(place)) {}
  remote_output(const remote_output&) = delete;
  remote_output& operator=(const remote_output&) = delete;
  ~remote_output() {
    try {
      server_.begin_cleaning_up();
      if (damage_ == damage::extended) {
        resize(old_size_);
        damage_ = damage::none;
      }
      if (damage_ == damage::none && hidden_may_exist_)
        call_unless(NFS3ERR_NOENT, NFSPROC3_REMOVE, xdr_diropargs3, hidden_entry());
    } catch (const std::exception&) {
      if (damage_ == damage::none)
        rpcrdma::cli::say("the hidden file " + hidden_name_ + " may be left on the server");
    }
    if (damage_ != damage::none)
      report_mixed(server_.name(), hidden_may_exist_ ? hidden_name_ : "");
  }

  /// Returns the file to write to.
  const file_handle& open(mode_t new_mode, bool in_place) {
    if (!place_.file)
      return make_hidden(new_mode);
    if (in_place) {
      damage_ = damage::mixed;
      return old().handle;
    }
    try {
      return make_hidden(S_IRUSR | S_IWUSR);
    } catch (const status_error& failed) {
      if (failed.status == NFS3ERR_ACCES || failed.status == NFS3ERR_PERM)
        throw closed_directory(server_.name());
      throw;
    }
  }

  void keep(size3 size, const std::vector<rpcrdma::buffer>& buffers) {
    if (!place_.file) {
      rename_hidden();
      return;
    }
    if (hidden_may_exist_)
      overwrite(size, buffers);
    resize(size);
    damage_ = damage::none;
  }

private:
  [[nodiscard]] const remote_file& old() const {
    return place_.file.value(); // NOLINT(*-unchecked-optional-access): only when overwriting.
  }
  diropargs3 hidden_entry() { return {as_fh(place_.directory), hidden_name_.data()}; }

  const file_handle& make_hidden(mode_t mode) {
    sattr3 wanted{};
    wanted.mode = {TRUE, {mode}};
    hidden_may_exist_ = true;
    try { // A repeat finds the file there. Nobody else has chosen this name.
      call_unless(NFS3ERR_EXIST, NFSPROC3_CREATE, xdr_CREATE3args,
                  {hidden_entry(), {GUARDED, {wanted}}});
    } catch (const status_error&) {
      hidden_may_exist_ = false;
      throw;
    }
    const std::optional<remote_file> made = server_.lookup(place_.directory, hidden_name_);
    if (!made)
      throw status_error(server_.name(), NFS3ERR_NOENT);
    hidden_ = made->handle;
    return hidden_;
  }

  void rename_hidden() {
    // A repeat finds the old name gone, and our file under the new one.
    if (!call_unless(NFS3ERR_NOENT, NFSPROC3_RENAME, xdr_RENAME3args,
                     {hidden_entry(), {as_fh(place_.directory), place_.name.data()}})) {
      const std::optional<remote_file> there = server_.lookup(place_.directory, place_.name);
      if (!there || there->handle != hidden_)
        throw status_error(server_.name(), NFS3ERR_NOENT);
    }
    hidden_may_exist_ = false;
  }

  void overwrite(size3 size, const std::vector<rpcrdma::buffer>& buffers) {
    old_size_ = server_.attributes_of(old().handle).size; // It may have grown meanwhile.
    if (size > old_size_) {
      damage_ = damage::extended;
      copy_from_hidden(old_size_, size, buffers);
    }
    outlast_one_interruption();
    damage_ = damage::mixed;
    copy_from_hidden(0, std::min(size, old_size_), buffers);
  }

  /// The source itself may be a pipe, or may have changed by now.
  void copy_from_hidden(offset3 begin, offset3 end, const std::vector<rpcrdma::buffer>& buffers) {
    write_pass::until_stable(server_, old().handle, UNSTABLE, [&](write_pass& pass) {
      read_range(server_, hidden_, begin, end, buffers, std::bind_front(&write_pass::write, &pass));
    });
  }

  void resize(size3 size) {
    sattr3 wanted{};
    wanted.size = {TRUE, {size}};
    server_.call(NFSPROC3_SETATTR, xdr_SETATTR3args, SETATTR3args{as_fh(old().handle), wanted, {}});
  }

  /// False if the call fails with the one status that is `tolerated`.
  template <class Arguments>
  bool call_unless(std::uint32_t tolerated, std::uint32_t procedure, xdr_routine<Arguments> routine,
                   const Arguments& arguments) {
    try {
      server_.call(procedure, routine, arguments);
      return true;
    } catch (const status_error& failed) {
      if (failed.status != tolerated)
        throw;
      return false;
    }
  }

  session& server_;
  remote_place place_;
  size3 old_size_ = 0;
  std::string hidden_name_ = temporary_name();
  file_handle hidden_;
  bool hidden_may_exist_ = false;
  damage damage_ = damage::none;
};

/// One pass over the source, with one WRITE in flight for each buffer.
class source_reader {
public:
  source_reader(const copy_job& job, int source, write_pass& pass, progress& meter)
      : job_(job), source_(source), pass_(pass), meter_(meter) {}

  /// Returns how many bytes it sent.
  size3 run(const std::vector<rpcrdma::buffer>& buffers) {
    for (const rpcrdma::buffer& room : buffers)
      send_next(room);
    job_.server.wait();
    return next_;
  }

private:
  void send_next(const rpcrdma::buffer& room) {
    std::size_t filled = 0;
    while (filled < room.size() && !at_end_ && !pass_.is_lost()) {
      throw_if_interrupted();
      const ssize_t got =
          job_.local_result(::read(source_, room.data() + filled, room.size() - filled));
      filled += static_cast<std::size_t>(got);
      at_end_ = got == 0;
    }
    if (filled == 0)
      return;
    pass_.write(room.slice(0, filled), std::exchange(next_, next_ + filled), [this, filled, &room] {
      meter_.add(filled);
      send_next(room);
    });
  }

  const copy_job& job_;
  int source_;
  write_pass& pass_;
  progress& meter_;
  offset3 next_ = 0;
  bool at_end_ = false;
};

/// What changes when a file is written. A program can set the mtime back, but not the ctime.
auto version_of(const struct stat& file) {
  return std::tuple(file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec, file.st_ctim.tv_sec,
                    file.st_ctim.tv_nsec);
}

} // namespace

std::string upload(copy_job job) {
  const rpcrdma::posix::descriptor source(
      job.local_result(::open(job.local.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC)));
  struct stat before{};
  job.local_result(::fstat(source.get(), &before));
  if (S_ISDIR(before.st_mode))
    throw std::system_error(EISDIR, std::generic_category(), job.local);
  const auto expected = static_cast<std::uint64_t>(before.st_size);

  remote_place place = find_destination(job);
  if (place.file)
    check_writable(job.server, *place.file);
  const bool is_stream = ::lseek(source.get(), 0, SEEK_CUR) < 0;
  if (is_stream)
    job.depth = 1; // Reading a pipe blocks the engine, so no call may be in flight meanwhile.
  const FSINFO3resok limits = job.server.limits_of(place.directory);
  const std::vector<rpcrdma::buffer> buffers =
      job.make_buffers(place.file ? std::min(limits.rtmax, limits.wtmax) : limits.wtmax,
                       S_ISREG(before.st_mode) ? expected : std::numeric_limits<off_t>::max());

  catch_interruptions();
  remote_output output(job.server, std::move(place));
  const file_handle& target = output.open(mode_for_copy(before), job.in_place);
  progress meter(expected);
  size3 size = 0;
  // What comes from a pipe cannot be sent again, so each piece has to be stable at once.
  write_pass::until_stable(job.server, target, is_stream ? FILE_SYNC : UNSTABLE,
                           [&](write_pass& pass) {
                             if (!is_stream)
                               job.local_result(::lseek(source.get(), 0, SEEK_SET));
                             meter.start_over();
                             size = source_reader(job, source.get(), pass, meter).run(buffers);
                           });

  struct stat after{};
  job.local_result(::fstat(source.get(), &after));
  if (S_ISREG(before.st_mode) && version_of(after) != version_of(before))
    throw source_changed(job.local);
  output.keep(size, buffers);
  return meter.summary();
}

} // namespace nfs3
