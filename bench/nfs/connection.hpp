// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection to a real NFS server, in either version. It belongs to its engine's thread. An NFS
// error comes out as `nfs3::status_error`.

#include "common/nfs/transfers.hpp"
#include "load/workload.hpp"

#include <atomic>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>

namespace rpcrdma::bench {

using nfs3::file_handle;

/// The longest that a thread sleeps before it looks for a signal.
inline constexpr std::chrono::milliseconds interruption_check{100};

/// What all connections to one server share.
struct nfs_server {
  url address;
  std::optional<std::uint16_t> mount_port;
  connection_options transport;
  std::uint32_t version = 3; ///< 4 stands for 4.1.

  std::atomic<std::uint64_t> slot_waits{0};
  /// What the last connection had when it ended.
  std::atomic<std::uint32_t> credits{0};
  std::atomic<std::uint32_t> slots{0};

  std::mutex totals_lock{};
  call_totals totals{}; ///< Of the connections that have ended.
};

struct remote_object {
  file_handle handle;
  std::uint32_t type = 0; ///< NF3REG and NF3DIR have the same values in NFSv4.
  std::uint64_t size = 0;
  std::uint64_t fileid = 0;
  std::pair<std::uint64_t, std::uint32_t> modified{};
};

struct transfer_limits {
  std::size_t read;
  std::size_t write;
};

/// One NULL, GETATTR, READ or WRITE on the connection's file. A short transfer takes more calls.
struct nfs_job {
  operation op = operation::null;
  std::uint64_t offset = 0;
  buffer data{};
  stable_how stable = UNSTABLE;
  std::function<void()> on_done{}; ///< May start the job again.

  std::size_t moved = 0;  ///< The connection's own.
  std::uint32_t slot = 0; ///< Likewise.
};

enum class file_use { attributes, reading, writing };

class nfs_connection {
public:
  nfs_connection(const nfs_connection&) = delete;
  nfs_connection& operator=(const nfs_connection&) = delete;
  virtual ~nfs_connection();

  // These wait for their replies. No job may be under way.
  virtual remote_object find(const std::filesystem::path& path) = 0;
  virtual transfer_limits limits_of(const file_handle& object) = 0;
  /// These two fail if the name exists.
  virtual file_handle make_directory(const file_handle& parent, std::string name) = 0;
  virtual file_handle make_file(const file_handle& parent, std::string name) = 0;
  virtual void remove(const file_handle& parent, std::string name, bool is_directory) = 0;
  /// Chooses the file for the jobs that follow.
  virtual void open(const file_handle& file, file_use use) = 0;
  /// Commits what has been written unstably, if anything.
  void commit();
  /// Keeps a job under way in each of `rooms` until `prepare` has no more. That gets one whose
  /// `data` is the whole room.
  void run_jobs(std::span<const buffer> rooms, const std::function<bool(nfs_job&)>& prepare,
                const std::function<void(const nfs_job&)>& on_done = {});

  /// A failure comes out of the engine. The job has to last until it is done, or until `stop`.
  void start(nfs_job& job);
  /// Forgets the jobs that are under way, and takes no more.
  void stop() noexcept { stopped_ = true; }

  [[nodiscard]] std::string device() { return session_.client().connection().info().device; }
  [[nodiscard]] virtual std::string describe();

protected:
  /// Connects, and makes a NULL call, whose reply brings the credits.
  nfs_connection(engine& driver, nfs_server& server);

  /// False if the job has to wait for the reply to another.
  virtual bool take_slot(nfs_job& /*job*/) { return true; }
  /// `rest` is the part of the job's data that has still to move.
  virtual message encode(const nfs_job& job, const buffer& rest) = 0;
  /// Returns how many bytes have moved.
  virtual std::size_t decode(const nfs_job& job, std::span<std::byte> rest,
                             nfs3::decoder& results) = 0;
  /// Returns the write verifier.
  virtual std::uint64_t send_commit() = 0;

  // For `decode`.
  [[nodiscard]] std::size_t accept(const nfs_job& job, nfs3::read_result got) const;
  [[nodiscard]] std::size_t accept(nfs3::write_result got);
  /// Stops, and gives the calls in flight a moment to end.
  void drain();

  engine& engine_;
  nfs_server& server_;
  call_totals sent_; ///< NULL apart.

private:
  void send(nfs_job& job);
  void receive(nfs_job& job, const error& failure, const reply& answer);
  void compare_verifier(std::uint64_t verifier);

  std::deque<nfs_job*> waiting_;
  std::size_t in_flight_ = 0;
  bool stopped_ = false;
  std::optional<std::uint64_t> verifier_; ///< Of the writes that await a COMMIT.

protected:
  nfs3::session session_; ///< It comes last, since its end completes the calls in flight.
};

/// `depth` is how many jobs there will be at once.
std::unique_ptr<nfs_connection> connect_nfs(engine& driver, nfs_server& server, unsigned depth);
std::unique_ptr<nfs_connection> connect_nfs3(engine& driver, nfs_server& server);
std::unique_ptr<nfs_connection> connect_nfs4(engine& driver, nfs_server& server, unsigned depth);

} // namespace rpcrdma::bench
