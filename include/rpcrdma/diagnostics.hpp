// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// \file
/// Checks that a program can make before it connects or listens, and explanations for when it
/// cannot. `rpcrdma doctor` is built on them. Any thread may call them.

#include <rpcrdma/address.hpp>
#include <rpcrdma/error.hpp>
#include <rpcrdma/export.h>
#include <rpcrdma/options.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace rpcrdma {

/// Throws the `errc::bad_option` that a client or a server would throw for these options. A program
/// calls it to refuse a bad configuration at its start, before it makes its first client.
RPCRDMA_API void check_options(const connection_options& options);

/// The local addresses that `options.source` names, or none if it is empty. The port is 0 unless
/// the text gives one. Looks the host up, which may block. Throws `errc::bad_address`.
[[nodiscard]] RPCRDMA_API std::vector<endpoint> source_addresses(const connection_options& options);

/// The locked memory that one connection on an RDMA device needs, and how much there is.
struct locked_memory_estimate {
  /// Bytes for the connection's queues and receives, and for one call with the longest payload.
  std::size_t needed = 0;
  /// Bytes that a context with the default budget may pin. That follows the present
  /// RLIMIT_MEMLOCK, unless the thread has CAP_IPC_LOCK.
  std::size_t available = 0;
};
/// Estimates it for a connection with these options, without opening a device.
[[nodiscard]] RPCRDMA_API locked_memory_estimate
estimate_locked_memory(const connection_options& options);

/// A node in /dev/infiniband, compared with what sysfs says that it should be.
struct RPCRDMA_API device_node {
  /// What the comparison found.
  enum class state {
    usable,       ///< This process can open it.
    missing,      ///< There is no such file.
    wrong_device, ///< The file is not the character device that sysfs names.
    closed,       ///< This process cannot open it.
  };

  std::string path;            ///< Such as "/dev/infiniband/uverbs0".
  std::string device;          ///< Such as "mlx5_0". Empty for rdma_cm, which serves all devices.
  unsigned major_number = 0;   ///< The major device number that it should have.
  unsigned minor_number = 0;   ///< The minor device number that it should have.
  unsigned mode = 0;           ///< The permissions that the kernel gives it.
  state found = state::usable; ///< Whether this process can use it.
  unsigned found_mode = 0;     ///< The permissions that the file has.
  unsigned found_group = 0;    ///< The group that owns the file.
  int failure = 0;             ///< The errno that opening it gave, if it is `closed`.

  /// Says why a node is not `usable`, in one line.
  [[nodiscard]] std::string fault() const;
};

/// Every RDMA device node that sysfs describes. `root` is the directory that holds `sys` and `dev`.
/// A node is opened only if it has the right device number, so this never loads a kernel module.
[[nodiscard]] RPCRDMA_API std::vector<device_node>
inspect_device_nodes(const std::string& root = "/");

/// The names of the devices for which libibverbs finds both a node and a userspace provider. Asking
/// makes the kernel load ib_core and ib_uverbs.
[[nodiscard]] RPCRDMA_API std::vector<std::string> verbs_devices();

/// For a program whose own TCP socket got EADDRINUSE at `wanted`. Returns "port N in use: ",
/// followed by who holds the port, as far as the system shows this user, and how to free it.
[[nodiscard]] RPCRDMA_API std::string describe_tcp_port_in_use(const endpoint& wanted);

/// Why a connection failed with `errc::refused`.
enum class refusal {
  unexplained, ///< Nothing listens there, or the fabric does not tell.
  rejected,    ///< A server listens there and said no, perhaps because of the client's address.
  server_full, ///< The server is at its limit of connections. Only this library's servers say so.
};
/// Tells these apart. An error with any other code is `unexplained`.
[[nodiscard]] RPCRDMA_API refusal refusal_of(const error& failure) noexcept;

} // namespace rpcrdma
