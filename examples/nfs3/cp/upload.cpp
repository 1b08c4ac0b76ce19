// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"
#include "cp/copy.hpp"
#include "cp/progress.hpp"
#include "protocol/unique_fd.hpp"

#include <fmt/core.h>

#include <fcntl.h>

#include <limits>

namespace nfs3 {
namespace {

struct remote_place {
  file_handle directory;
  std::string name;
  std::optional<remote_file> occupant;
};

remote_place find_destination(const copy_job& job) {
  remote_place place;
  place.occupant = job.find(job.remote);
  if (place.occupant && place.occupant->attributes.type == NF3DIR) {
    place.directory = place.occupant->handle;
    place.name = job.local.filename();
    place.occupant = job.server.lookup(place.directory, place.name);
  } else {
    const auto path = std::filesystem::path(job.remote.path).lexically_normal();
    rpcrdma::url above = job.remote;
    above.path = path.parent_path();
    const std::optional<remote_file> directory = job.find(above);
    if (!directory)
      throw status_error(job.server.name(), NFS3ERR_NOENT);
    place.directory = directory->handle;
    place.name = path.filename();
  }
  if (place.occupant && place.occupant->attributes.type != NF3REG)
    throw std::runtime_error(
        fmt::format("{}: {} is not a regular file", job.server.name(), place.name));
  return place;
}

/// The server would let us rename over a file that we may not write. cp would not replace it.
void check_writable(session& server, const remote_file& file) {
  ACCESS3resok granted{};
  server.call(NFSPROC3_ACCESS, xdr_ACCESS3args, {as_fh(file.handle), ACCESS3_MODIFY},
              [&](decoder& results) { server.expect(results.decode(xdr_ACCESS3resok, granted)); });
  if ((granted.access & ACCESS3_MODIFY) == 0)
    throw status_error(server.name(), NFS3ERR_ACCES);
}

/// Where an upload goes. Unless it is kept, the destination stays as it was.
class remote_output {
public:
  remote_output(session& server, remote_place place) : server_(server), place_(std::move(place)) {}
  remote_output(const remote_output&) = delete;
  remote_output& operator=(const remote_output&) = delete;
  ~remote_output() {
    if (!may_exist_)
      return;
    try {
      server_.begin_cleaning_up();
      server_.call(NFSPROC3_REMOVE, xdr_diropargs3, temporary());
    } catch (const status_error&) { // NOLINT(bugprone-empty-catch): it was never made.
    } catch (const std::exception&) {
      rpcrdma::cli::say("the partial file " + temporary_ + " may be left on the server");
    }
  }

  const file_handle& create(mode_t source_mode) {
    sattr3 wanted{};
    wanted.mode = {TRUE,
                   {place_.occupant ? place_.occupant->attributes.mode & ACCESSPERMS
                                    : mode_for_copy(source_mode)}};
    may_exist_ = true;
    // A repeat finds the file there. Nobody else has chosen this name.
    call_unless(NFS3ERR_EXIST, NFSPROC3_CREATE, xdr_CREATE3args,
                {temporary(), {GUARDED, {wanted}}});
    const std::optional<remote_file> made = server_.lookup(place_.directory, temporary_);
    if (!made)
      throw status_error(server_.name(), NFS3ERR_NOENT);
    handle_ = made->handle;
    return handle_;
  }

  void keep() {
    // Its owner stays, or else its group, if the server lets us say so.
    if (place_.occupant && !try_to_give(place_.occupant->attributes, TRUE))
      try_to_give(place_.occupant->attributes, FALSE);
    // A repeat finds the old name gone, and our file under the new one.
    if (!call_unless(NFS3ERR_NOENT, NFSPROC3_RENAME, xdr_RENAME3args,
                     {temporary(), {as_fh(place_.directory), place_.name.data()}})) {
      const std::optional<remote_file> there = server_.lookup(place_.directory, place_.name);
      if (!there || there->handle != handle_)
        throw status_error(server_.name(), NFS3ERR_NOENT);
    }
    may_exist_ = false;
  }

private:
  diropargs3 temporary() { return {as_fh(place_.directory), temporary_.data()}; }

  bool try_to_give(const fattr3& old, bool_t with_owner) {
    sattr3 owner{};
    owner.uid = {with_owner, {old.uid}};
    owner.gid = {TRUE, {old.gid}};
    try {
      server_.call(NFSPROC3_SETATTR, xdr_SETATTR3args, SETATTR3args{as_fh(handle_), owner, {}});
      return true;
    } catch (const status_error&) {
      return false;
    }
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
  std::string temporary_ = temporary_name();
  file_handle handle_;
  bool may_exist_ = false;
};

/// One pass over the source, with one WRITE in flight for each buffer.
class write_pipeline {
public:
  write_pipeline(const copy_job& job, int source, const file_handle& target, stable_how stable,
                 progress& meter)
      : job_(job), source_(source), target_(target), stable_(stable), meter_(meter) {}

  /// False if the server may have lost some of it.
  bool run(const std::vector<rpcrdma::buffer>& buffers) {
    for (const rpcrdma::buffer& room : buffers)
      write_next(room);
    job_.server.wait();
    if (verifier_ && !lost_)
      commit();
    return !lost_;
  }

private:
  void write_next(const rpcrdma::buffer& room) {
    std::size_t filled = 0;
    while (filled < room.size() && !at_end_ && !lost_) {
      throw_if_interrupted();
      const ssize_t got =
          job_.local_result(::read(source_, room.data() + filled, room.size() - filled));
      filled += static_cast<std::size_t>(got);
      at_end_ = got == 0;
    }
    if (filled != 0)
      write(room, room.slice(0, filled), std::exchange(next_, next_ + filled));
  }

  void write(const rpcrdma::buffer& room, const rpcrdma::buffer& data, offset3 offset) {
    job_.server.start(
        NFSPROC3_WRITE,
        [=, this](rpcrdma::message& out) {
          encode(out, xdr_nfs_fh3, as_fh(target_));
          out.append_u64(offset);
          out.append_u32(static_cast<count3>(data.size()));
          out.append_u32(stable_);
          append_opaque(out, data);
        },
        [=, this, &room](decoder& results) {
          const count3 taken = acknowledge(results, data.size());
          if (taken < data.size())
            write(room, data.slice(taken, data.size() - taken), offset + taken);
          else
            write_next(room);
        });
  }

  count3 acknowledge(decoder& results, std::size_t sent) {
    wcc_data changes{};
    job_.server.expect(results.decode(xdr_wcc_data, changes));
    const count3 count = results.u32();
    const std::uint32_t committed = results.u32();
    const std::uint64_t verifier = results.u64();
    job_.server.expect(results.ok() && count != 0 && count <= sent && committed >= stable_);
    if (committed != FILE_SYNC)
      compare_verifier(verifier);
    meter_.add(count);
    return count;
  }

  void commit() {
    job_.server.call(NFSPROC3_COMMIT, xdr_COMMIT3args, {as_fh(target_), 0, 0},
                     [&](decoder& results) {
                       wcc_data changes{};
                       job_.server.expect(results.decode(xdr_wcc_data, changes));
                       compare_verifier(results.u64());
                       job_.server.expect(results.ok());
                     });
  }

  void compare_verifier(std::uint64_t verifier) {
    lost_ = lost_ || verifier_.value_or(verifier) != verifier;
    verifier_ = verifier;
  }

  const copy_job& job_;
  int source_;
  const file_handle& target_;
  std::uint32_t stable_;
  progress& meter_;
  offset3 next_ = 0;
  bool at_end_ = false;
  std::optional<std::uint64_t> verifier_; ///< Of the writes that await a COMMIT.
  bool lost_ = false;
};

void send_content(const copy_job& job, int source, const file_handle& target,
                  const std::vector<rpcrdma::buffer>& buffers, progress& meter) {
  constexpr int max_passes = 5;
  // What comes from a pipe cannot be sent again, so each piece has to be stable at once.
  const stable_how stable = ::lseek(source, 0, SEEK_SET) == 0 ? UNSTABLE : FILE_SYNC;
  for (int pass = 1; !write_pipeline(job, source, target, stable, meter).run(buffers); ++pass) {
    if (pass == max_passes)
      throw std::runtime_error(job.server.name() + ": the server keeps losing written data");
    rpcrdma::cli::say("the server may have lost written data, as in a restart: sending it again");
    job.local_result(::lseek(source, 0, SEEK_SET));
    meter.start_over();
  }
}

} // namespace

std::string upload(const copy_job& job) {
  const unique_fd source(job.local_result(::open(job.local.c_str(), O_RDONLY | O_CLOEXEC)));
  struct stat before{};
  job.local_result(::fstat(source.get(), &before));
  if (S_ISDIR(before.st_mode))
    throw std::system_error(EISDIR, std::generic_category(), job.local);
  const auto size = static_cast<std::uint64_t>(before.st_size);

  remote_place place = find_destination(job);
  if (place.occupant)
    check_writable(job.server, *place.occupant);
  copy_job paced = job;
  if (::lseek(source.get(), 0, SEEK_CUR) < 0)
    paced.depth = 1; // Reading a pipe blocks the engine, so no call may be in flight meanwhile.
  const std::vector<rpcrdma::buffer> buffers =
      paced.make_buffers(job.server.limits_of(place.directory).wtmax,
                         S_ISREG(before.st_mode) ? size : std::numeric_limits<off_t>::max());

  catch_interruptions();
  remote_output output(job.server, std::move(place));
  const file_handle& target = output.create(S_ISREG(before.st_mode) ? before.st_mode : DEFFILEMODE);
  progress meter(size);
  send_content(job, source.get(), target, buffers, meter);

  struct stat after{};
  job.local_result(::fstat(source.get(), &after));
  if (after.st_size < before.st_size)
    throw std::runtime_error(job.local.native() + ": the file shrank during the copy");
  output.keep();
  return meter.summary();
}

} // namespace nfs3
