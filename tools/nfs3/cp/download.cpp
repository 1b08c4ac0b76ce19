// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/cp/copy.hpp"
#include "nfs3/cp/pipelines.hpp"
#include "nfs3/cp/progress.hpp"
#include "posix/descriptor.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>

#include <tuple>

namespace nfs3 {
namespace {

using rpcrdma::posix::descriptor;

/// Where a download goes. Unless it is kept, the destination stays as it was.
class local_output {
public:
  local_output(const copy_job& job, mode_t source_mode) : job_(job) {
    if (is_standard_output(job.local)) { // Opening it anew would lose its position, and O_APPEND.
      existing_ = descriptor(job.local_result(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)));
      is_stream_ = true;
      return;
    }
    const int opened = ::open(job.local.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (opened < 0 && errno == ENOENT) {
      if (is_symlink(job.local))
        throw dangling_link(job.local);
      // The kernel applies the umask, or the directory's default ACL.
      job.local_result(make_hidden(job.local, source_mode & ACCESSPERMS));
      return;
    }

    existing_ = descriptor(job.local_result(opened));
    job.local_result(::fstat(opened, &old_));
    is_stream_ = ::lseek(opened, 0, SEEK_CUR) < 0;
    // A file with no name has no directory for a hidden copy, and is written as cp writes it.
    if (S_ISREG(old_.st_mode) && old_.st_nlink != 0 && !job.in_place) {
      const int made = make_hidden(canonical(job.local), S_IRUSR | S_IWUSR);
      if (made < 0 && (errno == EACCES || errno == EPERM || errno == EROFS))
        throw closed_directory(job.local);
      job.local_result(made);
    }
  }
  local_output(const local_output&) = delete;
  local_output& operator=(const local_output&) = delete;
  ~local_output() {
    if (damage_ == damage::mixed ||
        (damage_ == damage::extended && ::ftruncate(existing_.get(), old_.st_size) != 0))
      report_mixed(job_.local, hidden_path_);
    else if (!hidden_path_.empty())
      ::unlink(hidden_path_.c_str());
  }

  /// It takes bytes only in order.
  [[nodiscard]] bool is_stream() const noexcept { return is_stream_; }

  void write(std::span<const std::byte> bytes, offset3 offset) {
    if (!hidden_ && S_ISREG(old_.st_mode))
      damage_ = damage::mixed;
    const int file = hidden_ ? hidden_.get() : existing_.get();
    while (!bytes.empty()) {
      throw_if_interrupted();
      const auto written = static_cast<std::size_t>(job_.local_result(
          is_stream_ ? ::write(file, bytes.data(), bytes.size())
                     : ::pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset))));
      bytes = bytes.subspan(written);
      offset += written;
    }
  }

  void keep(off_t size) {
    if (hidden_) // Or a crash could leave no whole file under either name.
      job_.local_result(::fsync(hidden_.get()));
    if (!existing_) {
      job_.local_result(::close(hidden_.release()));
      job_.local_result(::rename(hidden_path_.c_str(), job_.local.c_str()));
      hidden_path_.clear();
      return;
    }
    if (hidden_)
      overwrite(size);
    if (S_ISREG(old_.st_mode)) {
      job_.local_result(::ftruncate(existing_.get(), size));
      job_.local_result(::fsync(existing_.get()));
    }
    job_.local_result(::close(existing_.release()));
    damage_ = damage::none;
  }

private:
  /// Returns the descriptor, or -1 with errno.
  int make_hidden(const std::filesystem::path& beside, mode_t mode) {
    std::filesystem::path path = beside.parent_path() / temporary_name();
    const int made = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (made >= 0) {
      hidden_ = descriptor(made);
      hidden_path_ = std::move(path);
    }
    return made;
  }

  void overwrite(off_t size) {
    job_.local_result(::fstat(existing_.get(), &old_)); // It may have grown meanwhile.
    if (size > old_.st_size) {
      damage_ = damage::extended;
      copy_from_hidden(old_.st_size, size);
      job_.local_result(::fsync(existing_.get())); // Some file systems find no space only now.
    }
    outlast_one_interruption();
    damage_ = damage::mixed;
    copy_from_hidden(0, std::min(size, old_.st_size));
  }

  void copy_from_hidden(off_t next, off_t end) const {
    job_.local_result(::lseek(existing_.get(), next, SEEK_SET));
    while (next < end) {
      throw_if_interrupted();
      const auto count = static_cast<std::size_t>(std::min(end - next, off_t{16} << 20U));
      const ssize_t moved = ::sendfile(existing_.get(), hidden_.get(), &next, count);
      if (moved == 0)
        throw source_changed(hidden_path_);
      if (moved < 0 && errno != EINTR)
        job_.local_result(moved);
    }
  }

  const copy_job& job_;
  descriptor existing_; ///< The destination, unless it is new.
  struct stat old_{};
  descriptor hidden_;
  std::filesystem::path hidden_path_;
  damage damage_ = damage::none;
  bool is_stream_ = false;
};

/// What changes when a file is written. A program can set the mtime back, but not the ctime.
auto version_of(const fattr3& file) {
  return std::tuple(file.size, file.mtime.seconds, file.mtime.nseconds, file.ctime.seconds,
                    file.ctime.nseconds);
}

} // namespace

bool is_standard_output(const std::filesystem::path& path) {
  struct stat file{};
  struct stat output{};
  return ::stat(path.c_str(), &file) == 0 && ::fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino && !S_ISCHR(file.st_mode);
}

std::string download(copy_job job) {
  const std::optional<remote_file> source = job.find(job.remote.path).file;
  if (!source || source->attributes.type == NF3DIR)
    throw status_error(job.server.name(), source ? NFS3ERR_ISDIR : NFS3ERR_NOENT);
  if (source->attributes.type != NF3REG)
    throw std::runtime_error(job.server.name() + ": not a regular file");
  if (std::error_code ignored; is_directory(job.local, ignored))
    job.local /= std::filesystem::path(job.remote.path).filename();
  const std::uint32_t server_limit = job.server.limits_of(source->handle).rtmax;
  const size3 size = source->attributes.size;

  catch_interruptions();
  local_output output(job, source->attributes.mode);
  if (output.is_stream())
    job.depth = 1;
  progress meter(size);
  read_range(job.server, source->handle, 0, size, job.make_buffers(server_limit, size),
             [&](const rpcrdma::buffer& data, offset3 offset, const piece_done& done) {
               output.write(data.bytes(), offset);
               meter.add(data.size());
               done();
             });
  if (version_of(job.server.attributes_of(source->handle)) != version_of(source->attributes))
    throw source_changed(job.server.name());
  output.keep(static_cast<off_t>(size));
  return meter.summary();
}

} // namespace nfs3
