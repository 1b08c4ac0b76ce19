// SPDX-License-Identifier: BSD-3-Clause
#include "cp/copy.hpp"
#include "cp/progress.hpp"
#include "protocol/unique_fd.hpp"

#include <fcntl.h>

namespace nfs3 {
namespace {

/// Where a download goes. Unless it is kept, the destination stays as it was.
class local_output {
public:
  local_output(const copy_job& job, mode_t source_mode) : job_(job) {
    struct stat old{};
    const bool exists = ::stat(job.local.c_str(), &old) == 0;
    job.local_result(exists || errno == ENOENT ? 0 : -1);
    if (exists && !S_ISREG(old.st_mode)) { // A device or a pipe is written to, never replaced.
      file_ = unique_fd(job.local_result(::open(job.local.c_str(), O_WRONLY | O_CLOEXEC)));
      is_stream_ = ::lseek(file_.get(), 0, SEEK_CUR) < 0;
      return;
    }

    job.local_result(exists ? ::access(job.local.c_str(), W_OK) : 0);
    final_ = exists ? canonical(job.local) : job.local;
    const std::filesystem::path temporary = final_.parent_path() / temporary_name();
    const mode_t mode = exists ? old.st_mode & ACCESSPERMS : mode_for_copy(source_mode);
    file_ = unique_fd(
        job.local_result(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)));
    temporary_ = temporary;
    if (exists) { // As far as this user and the file system allow.
      if (::fchown(file_.get(), old.st_uid, old.st_gid) != 0)
        std::ignore = ::fchown(file_.get(), static_cast<uid_t>(-1), old.st_gid);
      std::ignore = ::fchmod(file_.get(), mode);
    }
  }
  local_output(const local_output&) = delete;
  local_output& operator=(const local_output&) = delete;
  ~local_output() {
    if (!temporary_.empty())
      ::unlink(temporary_.c_str());
  }

  /// It takes bytes only in order.
  [[nodiscard]] bool is_stream() const noexcept { return is_stream_; }

  void write(std::span<const std::byte> bytes, offset3 offset) const {
    while (!bytes.empty()) {
      throw_if_interrupted();
      const auto written = static_cast<std::size_t>(job_.local_result(
          is_stream_
              ? ::write(file_.get(), bytes.data(), bytes.size())
              : ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset))));
      bytes = bytes.subspan(written);
      offset += written;
    }
  }

  void keep() {
    if (!temporary_.empty()) // Or a crash could leave a short file under the final name.
      job_.local_result(::fsync(file_.get()));
    job_.local_result(::close(file_.release()));
    if (!temporary_.empty())
      job_.local_result(::rename(temporary_.c_str(), final_.c_str()));
    temporary_.clear();
  }

private:
  const copy_job& job_;
  std::filesystem::path final_;
  std::filesystem::path temporary_;
  unique_fd file_;
  bool is_stream_ = false;
};

/// Keeps one READ in flight for each buffer.
class read_pipeline {
public:
  read_pipeline(session& server, const remote_file& source, const local_output& output,
                progress& meter)
      : server_(server), source_(source), output_(output), meter_(meter) {}

  void run(const std::vector<rpcrdma::buffer>& buffers) {
    for (const rpcrdma::buffer& room : buffers)
      read_next(room);
    server_.wait();
  }

private:
  void read_next(const rpcrdma::buffer& room) {
    const auto count =
        static_cast<count3>(std::min<size3>(room.size(), source_.attributes.size - next_));
    if (count != 0)
      read(room, std::exchange(next_, next_ + count), count);
  }

  void read(const rpcrdma::buffer& room, offset3 offset, count3 count) {
    server_.start(
        NFSPROC3_READ,
        [=, this](rpcrdma::message& out) {
          encode(out, xdr_READ3args, {as_fh(source_.handle), offset, count});
        },
        [=, this, &room](decoder& results) {
          const count3 got = store(results, offset, count);
          if (got < count)
            read(room, offset + got, count - got);
          else
            read_next(room);
        },
        room.slice(0, count));
  }

  count3 store(decoder& results, offset3 offset, count3 asked) {
    post_op_attr attributes{};
    server_.expect(results.decode(xdr_post_op_attr, attributes));
    const count3 count = results.u32();
    const bool at_end = results.u32() != 0;
    server_.expect(results.u32() == count && results.ok() && count <= asked &&
                   count <= results.remaining());
    if (at_end && offset + count < source_.attributes.size)
      throw std::runtime_error(server_.name() + ": the file shrank during the copy");
    server_.expect(count != 0);

    for (std::size_t done = 0; done < count;) {
      const auto part = results.some(count - done);
      output_.write(part, offset + done);
      done += part.size();
    }
    meter_.add(count);
    return count;
  }

  session& server_;
  const remote_file& source_;
  const local_output& output_;
  progress& meter_;
  offset3 next_ = 0;
};

} // namespace

std::string download(copy_job job) {
  const std::optional<remote_file> source = job.find(job.remote);
  if (!source || source->attributes.type == NF3DIR)
    throw status_error(job.server.name(), source ? NFS3ERR_ISDIR : NFS3ERR_NOENT);
  if (source->attributes.type != NF3REG)
    throw std::runtime_error(job.server.name() + ": not a regular file");
  if (std::error_code ignored; is_directory(job.local, ignored))
    job.local /= std::filesystem::path(job.remote.path).filename();
  const std::uint32_t server_limit = job.server.limits_of(source->handle).rtmax;

  catch_interruptions();
  local_output output(job, source->attributes.mode);
  if (output.is_stream())
    job.depth = 1;
  progress meter(source->attributes.size);
  read_pipeline(job.server, *source, output, meter)
      .run(job.make_buffers(server_limit, source->attributes.size));
  output.keep();
  return meter.summary();
}

} // namespace nfs3
