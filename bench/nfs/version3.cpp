// SPDX-License-Identifier: BSD-3-Clause
// The benchmark's calls in NFSv3 (RFC 1813).

#include "common/nfs/remote_path.hpp"
#include "nfs/connection.hpp"

#include <sys/stat.h>

namespace rpcrdma::bench {
namespace {

sattr3 only_mode(mode3 mode) {
  sattr3 wanted{};
  wanted.mode = {TRUE, {mode}};
  return wanted;
}

class nfs3_connection final : public nfs_connection {
public:
  nfs3_connection(engine& driver, nfs_server& server) : nfs_connection(driver, server) {}
  ~nfs3_connection() override {
    sent_ = {.getattr = session_.count_of(NFSPROC3_GETATTR),
             .read = session_.count_of(NFSPROC3_READ),
             .write = session_.count_of(NFSPROC3_WRITE),
             .commit = session_.count_of(NFSPROC3_COMMIT)};
  }

  remote_object find(const std::filesystem::path& path) override {
    const auto found = nfs3::find_remote(session_, server_.address, server_.mount_port, path).file;
    if (!found)
      throw nfs3::status_error(session_.name(), NFS3ERR_NOENT);
    const fattr3& about = found->attributes;
    return {found->handle,
            about.type,
            about.size,
            about.fileid,
            {about.mtime.seconds, about.mtime.nseconds}};
  }

  transfer_limits limits_of(const file_handle& object) override {
    const FSINFO3resok limits = session_.limits_of(object);
    return {limits.rtmax, limits.wtmax};
  }

  file_handle make_directory(const file_handle& parent, std::string name) override {
    session_.call(NFSPROC3_MKDIR, xdr_MKDIR3args,
                  {{nfs3::as_fh(parent), name.data()}, only_mode(S_IRWXU)});
    return handle_of(parent, name);
  }

  file_handle make_file(const file_handle& parent, std::string name) override {
    session_.call(NFSPROC3_CREATE, xdr_CREATE3args,
                  {{nfs3::as_fh(parent), name.data()}, {GUARDED, {only_mode(S_IRUSR | S_IWUSR)}}});
    return handle_of(parent, name);
  }

  void remove(const file_handle& parent, std::string name, bool is_directory) override {
    session_.call(is_directory ? NFSPROC3_RMDIR : NFSPROC3_REMOVE, xdr_diropargs3,
                  {nfs3::as_fh(parent), name.data()});
  }

  void open(const file_handle& file, file_use /*use*/) override { file_ = file; }

private:
  /// The reply that makes a name need not have its handle.
  file_handle handle_of(const file_handle& parent, const std::string& name) {
    const auto found = session_.lookup(parent, name);
    if (!found)
      throw nfs3::status_error(session_.name(), NFS3ERR_NOENT);
    return found->handle;
  }

  message encode(const nfs_job& job, const buffer& rest) override {
    message out = session_.start_call(static_cast<std::uint32_t>(job.op));
    if (job.op == operation::read)
      nfs3::append_read(out, file_, job.offset + job.moved, static_cast<count3>(rest.size()));
    else if (job.op == operation::write)
      nfs3::append_write(out, file_, job.offset + job.moved, job.stable, rest);
    else
      nfs3::encode(out, xdr_nfs_fh3, nfs3::as_fh(file_));
    return out;
  }

  std::size_t decode(const nfs_job& job, std::span<std::byte> rest,
                     nfs3::decoder& results) override {
    if (const std::uint32_t status = results.u32(); status != NFS3_OK)
      throw nfs3::status_error(session_.name(), status);
    if (job.op == operation::read)
      return accept(job, nfs3::take_read(session_, results, rest));
    if (job.op == operation::write)
      return accept(nfs3::take_write(session_, results, rest.size(), job.stable));
    fattr3 attributes{};
    session_.expect(results.decode(xdr_fattr3, attributes));
    return 0;
  }

  std::uint64_t send_commit() override { return nfs3::commit(session_, file_); }

  file_handle file_;
};

} // namespace

std::unique_ptr<nfs_connection> connect_nfs3(engine& driver, nfs_server& server) {
  return std::make_unique<nfs3_connection>(driver, server);
}

} // namespace rpcrdma::bench
