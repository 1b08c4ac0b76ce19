// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/opening.hpp"

#include "nfs3/server/identity.hpp"

#include <fmt/format.h>

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <mutex>

namespace nfs3 {
namespace {

using rpcrdma::posix::descriptor;

/// With an empty path, this opens `from` itself.
descriptor open_from(int from, const char* path, int flags) {
  if (*path == '\0') {
    // Relative to this descriptor, the kernel has one name to look up and not four.
    static const descriptor descriptors(::open("/proc/self/fd", O_PATH | O_CLOEXEC));
    return descriptor(::openat(descriptors.get(), fmt::format_int(from).c_str(), flags));
  }
  open_how how{};
  how.flags = static_cast<unsigned>(flags);
  how.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV;
  return descriptor(static_cast<int>(::syscall(SYS_openat2, from, path, &how, sizeof how)));
}

/// What goes to the helper and back. A descriptor travels beside it.
struct packet {
  int number = 0; ///< The flags of a request, or the errno of an answer.
  std::array<char, PATH_MAX> path{};
};

struct envelope {
  explicit envelope(packet& content) : part{&content, sizeof content} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  iovec part;
  msghdr header{};
};

bool send_packet(int socket, packet& content, int file) {
  envelope sent(content);
  cmsghdr* attached = CMSG_FIRSTHDR(&sent.header);
  attached->cmsg_len = CMSG_LEN(file >= 0 ? sizeof file : 0);
  attached->cmsg_level = SOL_SOCKET;
  attached->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(attached), &file, sizeof file);
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &sent.header, MSG_NOSIGNAL)) > 0;
}

bool receive_packet(int socket, packet& content, descriptor& file) {
  envelope got(content);
  if (TEMP_FAILURE_RETRY(::recvmsg(socket, &got.header, MSG_CMSG_CLOEXEC)) <= 0)
    return false;
  int number = -1;
  if (const cmsghdr* attached = CMSG_FIRSTHDR(&got.header))
    std::memcpy(&number, CMSG_DATA(attached), sizeof number);
  file = descriptor(number);
  return true;
}

bool write_to_proc(const char* path, std::string_view text) {
  return ::write(descriptor(::open(path, O_WRONLY | O_CLOEXEC)).get(), text.data(), text.size()) >
         0;
}

/// The helper's whole life. Its first packet says that it is ready.
void run_helper(int socket, const identity& server) {
  packet content;
  if (!write_to_proc("/proc/self/uid_map", fmt::format("0 {} 1", server.uid)) ||
      !write_to_proc("/proc/self/setgroups", "deny") ||
      !write_to_proc("/proc/self/gid_map", fmt::format("0 {} 1", server.gid)) ||
      !send_packet(socket, content, -1))
    return;
  for (descriptor from; receive_packet(socket, content, from); from = descriptor()) {
    const descriptor opened = open_from(from.get(), content.path.data(), content.number);
    content.number = opened ? 0 : errno;
    send_packet(socket, content, opened.get());
  }
}

descriptor helper;
std::mutex helper_mutex;

descriptor ask_helper(int from, std::string_view path, int flags) {
  packet content{.number = flags};
  path.copy(content.path.data(), content.path.size() - 1);
  descriptor opened;
  const std::scoped_lock held(helper_mutex);
  if (!send_packet(helper.get(), content, from) || !receive_packet(helper.get(), content, opened))
    errno = EACCES;
  else if (!opened) // If the helper did open it, there was no room for the descriptor here.
    errno = content.number != 0 ? content.number : EMFILE;
  return opened;
}

descriptor open_with(rights used, int from, const char* path, int flags) {
  descriptor opened = open_from(from, path, flags);
  if (opened || errno != EACCES || used == rights::of_caller)
    return opened;
  if (helper)
    return ask_helper(from, path, flags);
  const server_capabilities for_this_open;
  return open_from(from, path, flags);
}

} // namespace

void start_opening_helper() {
  const identity& server = identity::of_server();
  std::array<int, 2> ends{};
  if (server.is_root() || ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return;
  descriptor ours(ends[0]);
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
  if (child == 0) {
    ours = descriptor();
    run_helper(ends[1], server);
    ::syscall(SYS_exit_group, 0);
  }
  ::close(ends[1]);

  packet ready;
  if (descriptor none; receive_packet(ours.get(), ready, none))
    helper = std::move(ours);
  else if (child > 0)
    ::waitpid(child, nullptr, 0);
}

bool server_overrides_mode(const struct stat& file) noexcept {
  const identity& server = identity::of_server();
  return server.is_root() || (helper && file.st_uid == server.uid && file.st_gid == server.gid);
}

descriptor open_beneath(int directory, const char* path, rights used) {
  return open_with(used, directory, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

descriptor reopen(int file, int flags, rights used) {
  // With O_NONBLOCK, a local program's lease gives JUKEBOX and does not hold a thread for 45 s.
  return open_with(used, file, "", flags | O_CLOEXEC | O_NONBLOCK);
}

} // namespace nfs3
