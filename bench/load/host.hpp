// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The machine under the benchmark.

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace rpcrdma::bench {

/// Ignores SIGPIPE, which libtirpc raises, and takes all the descriptors that are allowed.
void prepare_process();
/// User and system time of all threads. It lacks what kernel threads, such as rxe's, do for them.
std::chrono::nanoseconds process_cpu_time();
std::vector<unsigned> usable_cpus();
/// A pinned thread. An exception ends it with a message.
std::jthread start_worker(const std::vector<unsigned>& cpus, unsigned number,
                          std::function<void(const std::stop_token&)> body);

/// The kernel, the processor, and which of its CPUs the threads are pinned to.
std::string describe_host(const std::vector<unsigned>& pinned);
/// True for `iwarp://`, rxe and siw.
bool is_software_device(const std::string& device);

/// Throws `std::system_error` for `errno`.
[[noreturn]] void throw_errno(const std::string& what);

} // namespace rpcrdma::bench
