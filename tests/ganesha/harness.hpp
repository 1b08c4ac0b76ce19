// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The system's Ganesha with our module, in a network and a /run that only this test process has.

#include "nfs3/harness.hpp"

#include <fmt/format.h>

#include <dlfcn.h>
#include <sched.h>
#include <sys/mount.h>

#include <thread>

namespace nfs3::test {

inline constexpr const char* ganesha_program = "/usr/bin/ganesha.nfsd";
inline constexpr const char* ganesha_url = "iwarp://127.0.0.1:20049";

/// The words that start `rpcrdma ganesha`. A module that was built with AddressSanitizer needs that
/// sanitizer's library to be preloaded too.
inline command launcher() {
  command words{RPCRDMA_BIN_DIR "/rpcrdma", "ganesha"};
  if (Dl_info sanitizer{}; dladdr(dlsym(RTLD_DEFAULT, "__asan_init"), &sanitizer) != 0)
    words.insert(words.begin(), {"/usr/bin/env", "ASAN_OPTIONS=verify_asan_link_order=0",
                                 "LSAN_OPTIONS=exitcode=0",
                                 fmt::format("LD_PRELOAD={}/libshallow_dlopen.so:{}",
                                             RPCRDMA_TEST_BIN_DIR, sanitizer.dli_fname)});
  return words;
}

/// Reports a skip if it returns false.
inline bool can_run_ganesha() {
  static const char* const obstacle = []() -> const char* {
    if (dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr)
      return "ThreadSanitizer cannot follow Ganesha, which was built without it";
    if (!fs::exists(ganesha_program))
      return "Ganesha is not installed";
    if (::unshare(CLONE_NEWNET | CLONE_NEWNS) != 0)
      return "Ganesha's own network and mounts need root";
    REQUIRE(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    REQUIRE(::mount("run", "/run", "tmpfs", 0, nullptr) == 0);
    // Ganesha 6 will not export what mtab calls tmpfs, and no other file system is sure to be
    // there.
    REQUIRE(run({"/bin/cp", "-a", "/etc", "/run/etc"}).status == 0);
    fs::remove("/run/etc/mtab");
    write_file("/run/etc/mtab", "export /run/ganesha/export memory rw 0 0\n");
    REQUIRE(::mount("/run/etc", "/etc", nullptr, MS_BIND, nullptr) == 0);
    REQUIRE(run({"/bin/ip", "link", "set", "lo", "up"}).status == 0);
    return nullptr;
  }();
  if (obstacle != nullptr)
    skip(obstacle);
  return obstacle == nullptr;
}

template <class Condition> bool soon(const Condition& holds) {
  for (int tries = 0; tries < 3000 && !holds(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return holds();
}

class ganesha {
public:
  /// Ganesha finds an export's file system by its mount, so this is a tmpfs of its own.
  static constexpr const char* top = "/run/ganesha/export";
  static constexpr std::uint16_t mount_port = 20048;

  explicit ganesha(std::string_view export_rules = "Access_Type = RW; Squash = None;",
                   const command& options = {"--listen", ganesha_url, "--stats"}) {
    fs::create_directories("/run/ganesha");
    fs::create_directories("/run/rpcbind");
    ::umount2("/run/ganesha", MNT_DETACH);
    REQUIRE(::mount("state", "/run/ganesha", "tmpfs", 0, nullptr) == 0);
    fs::create_directory(top);
    REQUIRE(::mount("export", top, "tmpfs", 0, "mode=1777") == 0);
    configure(export_rules);
    rpcbind_.emplace(command{"/sbin/rpcbind", "-f"});
    REQUIRE(soon([] { return run({"/usr/sbin/rpcinfo"}).status == 0; }));

    command words = launcher();
    words.insert(words.end(), options.begin(), options.end());
    words.insert(words.end(), {"--", ganesha_program, "-F", "-f", "/run/ganesha/conf", "-L",
                               "/run/ganesha/log", "-p", "/run/ganesha/pid"});
    daemon_.emplace(words);
    if (!logs("RDMA") || !logs("NFS SERVER INITIALIZED"))
      FAIL(log() << daemon_->stop(SIGKILL).err);
  }

  static void configure(std::string_view export_rules) {
    write_file("/run/ganesha/conf", fmt::format(R"(
      NFS_CORE_PARAM {{
        Protocols = 3, 4; Enable_NLM = false; Enable_RQUOTA = false; MNT_Port = {};
        Allow_Set_Io_Flusher_Fail = true; # Or Ganesha 6 does not start in a container.
      }}
      NFSV4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = /run/ganesha; }}
      NFS_KRB5 {{ Active_krb5 = false; }}
      EXPORT {{ Export_Id = 1; Path = {}; Pseudo = /; SecType = sys; FSAL {{ Name = VFS; }} {} }}
    )",
                                                mount_port, top, export_rules));
  }

  static std::string path(const std::string& name) { return fs::path(top) / name; }
  static file_handle root() { return mount_export(ganesha_url, top, mount_port); }
  static std::string log() {
    return fs::exists("/run/ganesha/log") ? read_file("/run/ganesha/log") : "";
  }
  static bool logs(std::string_view words) {
    return soon([&] { return log().find(words) != std::string::npos; });
  }
  /// A counter that --stats logged.
  static unsigned long long counter(const std::string& name) {
    const std::string text = log();
    const std::size_t place = text.find(":" + name + " ");
    REQUIRE(place != std::string::npos);
    return std::stoull(text.substr(place + name.size() + 2));
  }

  [[nodiscard]] pid_t id() const { return daemon_->id(); }

  /// Ganesha has to end well. Under ASan it has a few small leaks of its own. So a report counts
  /// if it has our code in it, or is as large as the buffers of some calls.
  void stop() {
    const outcome end = daemon_->stop();
    INFO(end.err);
    CHECK(end.status == 0);
    CHECK(end.err.find("rpcrdma::") == std::string::npos);
    constexpr std::string_view summary = "SUMMARY: AddressSanitizer: ";
    if (const std::size_t place = end.err.find(summary); place != std::string::npos)
      CHECK(std::stoul(end.err.substr(place + summary.size())) < 200'000);
  }

private:
  std::optional<process> rpcbind_;
  std::optional<process> daemon_;
};

} // namespace nfs3::test
