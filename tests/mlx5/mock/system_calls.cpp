// SPDX-License-Identifier: BSD-3-Clause

// The calls by which libibverbs reaches the kernel. A program's own definitions come before those
// of its libraries, so these get them all, and pass on those that are not for the mock's
// device. Each has a name of its own in C++, because libc's headers may define the real one inline.

#include "mlx5/mock/kernel.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <string_view>

namespace rpcrdma::test::mlx5 {
namespace {

bool names_node(const char* path) {
  return kernel::current() != nullptr && std::string_view(path) == "/dev/infiniband/mock";
}

bool is_node(int descriptor) {
  return kernel::current() != nullptr && kernel::current()->is_node(descriptor);
}

template <class T> T result_of(int failure, T success) {
  if (failure == 0)
    return success;
  errno = failure;
  return -1;
}

} // namespace

#pragma GCC visibility push(default)
int replaced_stat(const char* path, struct stat* found) asm("stat");
int replaced_old_stat(int version, const char* path, struct stat* found) asm("__xstat");
int replaced_open(const char* path, int flags, ...) asm("open");
ssize_t replaced_write(int descriptor, const void* bytes, std::size_t size) asm("write");
int replaced_ioctl(int descriptor, unsigned long request, ...) asm("ioctl");
void* replaced_netlink_socket() asm("nl_socket_alloc");
#pragma GCC visibility pop

int replaced_stat(const char* path, struct stat* found) {
  return ::fstatat(AT_FDCWD, names_node(path) ? "/dev/zero" : path, found, 0);
}

// A library that was built for glibc 2.32 or older, as conda-forge's is, calls this instead.
int replaced_old_stat(int, const char* path, struct stat* found) {
  return replaced_stat(path, found);
}

int replaced_open(const char* path, int flags, ...) {
  if (names_node(path))
    return kernel::current()->open_node();
  std::va_list more;
  va_start(more, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(more, mode_t) : 0;
  va_end(more);
  return ::openat(AT_FDCWD, path, flags, mode);
}

ssize_t replaced_write(int descriptor, const void* bytes, std::size_t size) {
  if (!is_node(descriptor))
    return ::syscall(SYS_write, descriptor, bytes, size);
  return result_of(kernel::current()->on_write({static_cast<const std::byte*>(bytes), size}),
                   static_cast<ssize_t>(size));
}

int replaced_ioctl(int descriptor, unsigned long request, ...) {
  std::va_list more;
  va_start(more, request);
  void* argument = va_arg(more, void*);
  va_end(more);
  if (!is_node(descriptor))
    return static_cast<int>(::syscall(SYS_ioctl, descriptor, request, argument));
  return result_of(kernel::current()->on_ioctl(*static_cast<ib_uverbs_ioctl_hdr*>(argument)), 0);
}

// Without netlink, libibverbs looks for devices in SYSFS_PATH. So it never sees the machine's own.
void* replaced_netlink_socket() { return nullptr; }

} // namespace rpcrdma::test::mlx5
