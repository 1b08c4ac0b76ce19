// SPDX-License-Identifier: BSD-3-Clause
#include "nfs/target.hpp"

#include "common/console.hpp"
#include "common/nfs/transfer_size.hpp"
#include "nfs/content.hpp"

#include <fmt/format.h>

namespace rpcrdma::bench {
namespace {

constexpr unsigned filling_depth = 8;

std::string lane_file_name(unsigned number) { return fmt::format("file-{}", number); }

void remove_if_there(nfs_connection& link, const file_handle& parent, const std::string& name,
                     bool is_directory) {
  try {
    link.remove(parent, name, is_directory);
  } catch (const nfs3::status_error& failed) {
    if (failed.status != NFS3ERR_NOENT)
      throw;
  }
}

} // namespace

nfs_target::nfs_target(context& owner, const url& address, std::optional<std::uint16_t> mount_port,
                       const connection_options& transport, std::uint32_t version,
                       const std::string& file)
    : server{address, mount_port, transport, version}, context_(owner), engine_(owner) {
  std::filesystem::path path = "/" / std::filesystem::path(address.path);
  if (!file.empty())
    path /= file;
  explaining("looking up " + path.string(), [&] {
    const auto link = connect_nfs(engine_, server, 1);
    device = link->device();
    try {
      found = link->find(path);
    } catch (const nfs3::status_error& failed) {
      if (version == 4 && failed.status == NFS3ERR_NOENT)
        found = find_below_root(*link, path);
      if (found.handle.empty())
        throw;
    }
    if (found.type != (file.empty() ? NF3DIR : NF3REG))
      throw std::runtime_error(fmt::format(
          "{}: {} is not a {}", address.to_string(), path.string(),
          file.empty() ? "directory; give its directory in the URL, and a file to read in --file"
                       : "regular file"));
    limits = link->limits_of(found.handle);
  });
}

// A server may make an export the root of NFSv4, as Linux does with fsid=0. NFSv3's path then has
// leading names that NFSv4's lacks. A shorter path is taken only if it leads to the very same
// object.
remote_object nfs_target::find_below_root(nfs_connection& link, const std::filesystem::path& path) {
  remote_object wanted;
  try {
    nfs_server older{server.address, server.mount_port, server.transport, 3};
    wanted = connect_nfs3(engine_, older)->find(path);
  } catch (const std::runtime_error&) {
    return {};
  }
  for (std::filesystem::path rest = path.lexically_normal().relative_path(); !rest.empty();) {
    const std::string text = rest;
    rest = text.substr(std::min(text.find('/'), text.size() - 1) + 1);
    try {
      remote_object seen = link.find(rest);
      if (seen.fileid == wanted.fileid && seen.modified == wanted.modified &&
          seen.type == wanted.type) {
        note = fmt::format("{}: NFSv4 has this place at /{}.", server.address.to_string(),
                           rest.string());
        return seen;
      }
    } catch (const nfs3::status_error&) {
      // A shorter path may still lead there.
    }
  }
  return {};
}

void nfs_target::explaining(const std::string& doing, const std::function<void()>& work) const {
  try {
    work();
  } catch (const nfs3::status_error& failed) {
    throw std::runtime_error(fmt::format("{}: {}: {}", server.address.to_string(), doing,
                                         nfs3::explain_status(server.version, failed.status)));
  }
}

void nfs_target::make_files(unsigned threads, std::uint64_t size, std::size_t budget) {
  // Receives need room too, and a buffer counts twice while a call has it registered as a region.
  const std::size_t piece = std::min<std::size_t>(
      nfs3::transfer_size(budget / 4, server.transport.max_payload), limits.write);
  std::vector<buffer> rooms(filling_depth);
  for (buffer& each : rooms)
    each = context_.allocate(piece);

  std::unique_ptr<nfs_connection> link;
  explaining("making a directory (--file reads an existing file instead)", [&] {
    link = connect_nfs(engine_, server, filling_depth);
    std::random_device source;
    directory_name_ = fmt::format("rpcrdma-bench-{:08x}{:08x}", source(), source());
    try {
      directory_ = link->make_directory(found.handle, directory_name_);
    } catch (const nfs3::status_error&) {
      directory_name_.clear();
      throw;
    }
  });
  explaining(fmt::format("filling a file of {} bytes (--file-size)", size), [&] {
    while (files_named_ < threads) {
      const unsigned number = files_named_++;
      files.push_back({link->make_file(directory_, lane_file_name(number)), size,
                       std::uint64_t{number} * 4099, 0, std::mt19937_64(number)});
      fill(*link, files.back(), rooms);
    }
  });
}

void nfs_target::fill(nfs_connection& link, const lane_file& file, std::span<const buffer> rooms) {
  link.open(file.handle, file_use::writing);
  std::uint64_t next = 0;
  link.run_jobs(rooms, [&](nfs_job& job) {
    job.op = operation::write;
    job.data = job.data.slice(0, std::min<std::uint64_t>(job.data.size(), file.size - next));
    job.offset = std::exchange(next, next + job.data.size());
    write_content(job.data.bytes(), job.offset + file.shift);
    return !job.data.empty();
  });
  link.commit();
}

void nfs_target::share_file(unsigned threads) {
  for (unsigned number = 0; number < threads; ++number)
    files.push_back(
        {found.handle, found.size, 0, found.size / threads * number, std::mt19937_64(number)});
}

bool nfs_target::remove_files() {
  if (directory_name_.empty())
    return true;
  const std::string name = std::exchange(directory_name_, {});
  nfs3::forget_interruptions();
  try {
    explaining("removing it", [&] {
      const auto link = connect_nfs(engine_, server, 1);
      for (unsigned number = 0; number < files_named_; ++number)
        remove_if_there(*link, directory_, lane_file_name(number), false);
      remove_if_there(*link, found.handle, name, true);
    });
    return true;
  } catch (const std::exception& failure) {
    cli::say(fmt::format("the directory {} may be left in {}: {}", name, server.address.to_string(),
                         failure.what()));
    return false;
  }
}

} // namespace rpcrdma::bench
