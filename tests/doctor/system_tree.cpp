// SPDX-License-Identifier: BSD-3-Clause
// The checks of a machine, on made-up system trees. Their files have the layout of Debian 12's.

#include "doctor/checks.hpp"
#include "posix/descriptor.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdlib>

namespace rpcrdma::test {
namespace {

namespace fs = std::filesystem;
using doctor::verdict;

const std::string modules_folder = "lib/modules/6.1.0-9-amd64/";
const std::string core_folder = "kernel/drivers/infiniband/core/";
const std::string port_folder = "sys/class/infiniband/mlx5_0/ports/1/";

/// A healthy machine with one RoCE adapter, until a test breaks it.
class made_up {
public:
  made_up() {
    put("proc/sys/kernel/osrelease", "6.1.0-9-amd64\n");
    put("proc/net/route", "Iface\tDestination\nens2\t000200C0\nens1\t00000000\n");
    put("dev/kmsg", "6,1,0,-;Linux version 6.1.0-9-amd64\n");
    install({});
    for (const char* name : {"ib_core", "ib_uverbs", "rdma_cm", "rdma_ucm", "mlx5_ib"})
      load(name);
    put("sys/bus/pci/drivers/mlx5_core/0000:01:00.0/vendor", "0x15b3\n");
    put("sys/class/infiniband/mlx5_0/node_type", "1: CA\n");
    put(port_folder + "state", "4: ACTIVE\n");
    put(port_folder + "link_layer", "Ethernet\n");
    put(port_folder + "gids/0", "fe80:0000:0000:0000:0202:c9ff:fe00:0001\n");
    put(port_folder + "gids/1", "0000:0000:0000:0000:0000:0000:0000:0000\n");
    put(port_folder + "gids/2", "0000:0000:0000:0000:0000:ffff:c000:0201\n");
    name_interface("ens1");
    put("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0\n");
    put("sys/class/infiniband_verbs/uverbs0/dev", "1:3\n");
    put("sys/class/misc/rdma_cm/dev", "1:5\n");
    link_node("uverbs0", "/dev/null");
    link_node("rdma_cm", "/dev/zero");
  }

  void put(const std::string& name, std::string_view content) const {
    fs::create_directories(fs::path(top_ / name).parent_path());
    write_file(top_ / name, content);
  }
  void remove(const std::string& name) const { REQUIRE(fs::remove_all(top_ / name) != 0); }
  /// Only root can make a node, so a link to one stands in.
  void link_node(const std::string& name, const std::string& target) const {
    fs::create_directories(top_ / "dev/infiniband");
    fs::remove(top_ / ("dev/infiniband/" + name));
    fs::create_symlink(target, top_ / ("dev/infiniband/" + name));
  }
  void name_interface(const std::string& name) {
    put(port_folder + "gid_attrs/ndevs/0", name + "\n");
    put(port_folder + "gid_attrs/ndevs/2", name + "\n");
    put("sys/class/net/" + name + "/mtu", "9000\n");
    addresses = {{name, {"192.0.2.1"}}};
  }

  /// Writes modules.dep and the files. Those in `vendors` go where DKMS puts them.
  void install(const std::set<std::string>& vendors, bool with_compat = true) const {
    const auto file = [&](const std::string& name) {
      return (vendors.contains(name) ? "updates/dkms/" : core_folder) + name + ".ko";
    };
    const std::map<std::string, std::vector<std::string>> needs{
        {"ib_core", {}},
        {"ib_uverbs", {"ib_core"}},
        {"rdma_cm", {"ib_core"}},
        {"rdma_ucm", {"rdma_cm", "ib_uverbs", "ib_core"}},
        {"rdma_rxe", {"ib_uverbs", "ib_core"}},
        {"mlx5_ib", {"ib_uverbs", "ib_core"}},
        {"rpcrdma", {"rdma_cm", "ib_core"}}};
    std::string table = "kernel/fs/ext4/ext4.ko: kernel/fs/jbd2/jbd2.ko\n";
    for (const auto& [name, list] : needs) {
      build(file(name), "6.1.0-9-amd64");
      table += file(name) + ":";
      for (const std::string& each : list)
        table += " " + file(each);
      table += vendors.contains(name) && with_compat ? " updates/dkms/mlx_compat.ko\n" : "\n";
    }
    put(modules_folder + "modules.dep", table);
  }
  void build(const std::string& file, const std::string& release) const {
    put(modules_folder + file,
        fmt::format("ELF{0}license=GPL{0}vermagic={1} SMP mod_unload {0}", '\0', release));
  }
  void load(const std::string& name, const std::string& taint = "") const {
    put("sys/module/" + name + "/taint", taint + "\n");
    if (name != "ib_core")
      put("sys/module/ib_core/holders/" + name, "");
  }
  void unload_rdma_ucm() const {
    for (const char* name :
         {"sys/module/rdma_ucm", "sys/module/ib_core/holders/rdma_ucm", "sys/class/misc/rdma_cm"})
      remove(name);
  }

  doctor::report examine() {
    const doctor::machine host{
        .root = top_.path(),
        .addresses = addresses,
        .memlock_limit = memlock_limit,
        .may_pass_memlock_limit = has_cap_ipc_lock,
        .provided_devices = [this] { return ++verbs_calls, provided; },
        .query_device = [this](auto&&...) { return ++verbs_calls, doctor::device_details{mtu}; },
        .try_mode =
            [this](const std::string&, registration mode) {
              ++echoes;
              const auto used = mode == registration::automatic ? picked : mode;
              return doctor::echo_result{failures[used], "mlx5_0", used};
            }};
    return doctor::examine(host, {});
  }

  /// Each entry of that verdict as "check: text => fix", one a line.
  std::string said(verdict wanted = verdict::finding) {
    std::string text;
    for (const doctor::entry& each : examine().all(wanted)) {
      CHECK((wanted != verdict::finding || !each.fix.empty()));
      text +=
          fmt::format("{}{}: {} => {}", text.empty() ? "" : "\n", each.check, each.text, each.fix);
    }
    return text;
  }
  /// There is one entry of that verdict, and it has all of these words.
  void says(const std::vector<std::string>& words, verdict wanted = verdict::finding) {
    const std::string text = said(wanted);
    CAPTURE(text);
    CHECK(text.find('\n') == std::string::npos);
    for (const std::string& each : words) {
      CAPTURE(each);
      CHECK(text.find(each) != std::string::npos);
    }
    if (wanted == verdict::note)
      CHECK(said().empty());
  }

  std::map<std::string, std::vector<std::string>> addresses;
  std::vector<std::string> provided{"mlx5_0"};
  unsigned mtu = 4096;
  std::size_t memlock_limit = posix::unlimited;
  bool has_cap_ipc_lock = false;
  registration picked = registration::window;
  std::map<registration, error> failures;
  int verbs_calls = 0;
  int echoes = 0;

private:
  temporary_directory top_;
};

} // namespace

TEST_CASE_METHOD(made_up, "a healthy machine has no findings, and both modes are tried") {
  CHECK(said().empty());
  CHECK(echoes == 2);
  CHECK(said(verdict::note).empty());
  CHECK(said(verdict::ok).find("in mode window, which auto picks") != std::string::npos);
}

TEST_CASE_METHOD(made_up, "with no device, doctor offers rxe and iwarp://, and enters no module") {
  remove("sys");
  says({"no RDMA device", "iwarp://", "rdma link add rxe0 type rxe netdev ens1"});
  CHECK(verbs_calls + echoes == 0);
}

TEST_CASE_METHOD(made_up, "an adapter without its RDMA driver is named") {
  remove("sys/class");
  remove("sys/module");
  CHECK(said().find("mlx5_ib is not loaded => sudo modprobe mlx5_ib") != std::string::npos);
}

TEST_CASE_METHOD(made_up, "what keeps rdma_ucm from loading is named") {
  unload_rdma_ucm();
  SECTION("nothing") { says({"rdma_ucm is not loaded => sudo modprobe rdma_ucm"}); }
  SECTION("its file has gone") {
    remove(modules_folder + core_folder + "rdma_ucm.ko");
    says({"rdma_ucm cannot be loaded", "rdma_ucm.ko is missing", "linux-image-6.1.0-9-amd64"});
  }
  SECTION("it was never installed") {
    put(modules_folder + "modules.dep", core_folder + "ib_core.ko:\n");
    put("etc/redhat-release", "");
    says({"rdma_ucm is missing from /lib/modules/6.1.0-9-amd64", "dnf"});
  }
  SECTION("a module that it needs is another kernel's") {
    remove("sys/module/rdma_cm");
    build(core_folder + "rdma_cm.ko", "5.10.0-8-amd64");
    says({"rdma_cm.ko was built for another kernel (5.10.0-8-amd64)"});
  }
  SECTION("the kernel was upgraded") {
    remove(modules_folder);
    put("lib/modules/6.1.0-10-amd64/modules.dep", "");
    says({"for another kernel (6.1.0-10-amd64)", "sudo reboot"});
  }
  SECTION("modprobe.d") {
    const std::string line = GENERATE("blacklist rdma-ucm", "install rdma_ucm /bin/false");
    put("etc/modprobe.d/no rdma.conf", "# blacklist rdma_ucm\n" + line + "\n");
    says({"line 2 of /etc/modprobe.d/no rdma.conf", line,
          "'2s/^/#/' '/etc/modprobe.d/no rdma.conf'"});
  }
  SECTION("a line in modprobe.d that is hidden, or does real work") {
    put("lib/modprobe.d/a.conf", "blacklist rdma_ucm\n");
    put("etc/modprobe.d/a.conf", "install rdma_ucm /sbin/modprobe --ignore-install rdma_ucm\n");
    says({"rdma_ucm is not loaded"});
  }
  SECTION("the command line") {
    put("proc/cmdline", "ro module_blacklist=nouveau,rdma_ucm quiet\n");
    says({"command line forbids it"});
  }
  SECTION("a sysctl") {
    put("proc/sys/kernel/modules_disabled", "1\n");
    says({"kernel.modules_disabled"});
  }
  CHECK(echoes == 0);
}

TEST_CASE_METHOD(made_up, "modules from mixed sources are named") {
  const std::set<std::string> stack{"ib_core", "ib_uverbs", "rdma_cm", "rdma_ucm", "mlx5_ib"};
  const auto load_stack = [&] {
    for (const std::string& name : stack)
      load(name, "OE");
  };
  SECTION("the kernel's rpcrdma on a vendor's core") {
    install(stack);
    load_stack();
    says({"mixed sources", "a vendor's ib_core", "the kernel's rpcrdma.",
          " /lib/modules/6.1.0-9-amd64/updates/dkms/ib_core.ko "});
  }
  SECTION("a vendor's rpcrdma on the kernel's core") {
    install({"rpcrdma"});
    put("usr/sbin/ofed_uninstall.sh", "");
    says({"a vendor's rpcrdma, and the kernel's ib_core", "ofed_uninstall.sh"});
  }
  SECTION("a vendor's stack that is removed, and still loaded") {
    load_stack();
    says({"mixed sources", "=> sudo reboot"});
  }
  SECTION("a vendor's whole stack is no mix") {
    auto whole = stack;
    whole.insert("rpcrdma");
    install(whole);
    load_stack();
    CHECK(said().empty());
  }
  SECTION("nor is a driver that was built for the kernel's core") {
    install({"mlx5_ib"}, false);
    load("mlx5_ib", "O");
    CHECK(said().empty());
  }
  SECTION("nor a container, which has no module files") {
    remove("lib");
    CHECK(said().empty());
  }
}

TEST_CASE_METHOD(made_up, "the kernel log's refusals of RDMA modules are quoted") {
  SECTION("symbols") {
    put("dev/kmsg", "4,7,1,-;rpcrdma: disagrees about version of symbol ib_create_cq\n"
                    "4,8,2,-;rpcrdma: Unknown symbol ib_create_cq (err -22)\n SUBSYSTEM=module\n"
                    "4,9,3,-;rpcrdma: Unknown symbol rdma_listen (err -22)\n"
                    "4,10,4,-;nvidia: Unknown symbol drm_open (err -2)\n");
    says({"rpcrdma was refused", "disagrees about version of symbol ib_create_cq",
          "Unknown symbol ib_create_cq (err -22)\" and 1 more"});
  }
  SECTION("a module that is known by its symbol") {
    put("dev/kmsg", "4,8,2,-;ko2iblnd: Unknown symbol __rdma_create_kernel_id (err -2)\n");
    says({"ko2iblnd was refused"});
  }
  SECTION("version magic") {
    put("dev/kmsg", "3,8,2,-;siw: version magic '5.10.0 SMP' should be '6.1.0-9-amd64 SMP'\n");
    says({"siw was refused", "5.10.0"});
  }
  SECTION("a module that has loaded since is a note") {
    put("dev/kmsg", "4,8,2,-;mlx5_ib: Unknown symbol ib_umem_get (err -2)\n");
    says({"has loaded since"}, verdict::note);
  }
  SECTION("and so is a log that cannot be read") {
    remove("dev/kmsg");
    says({"kernel log: it cannot be read"}, verdict::note);
  }
}

TEST_CASE_METHOD(made_up, "a device without a provider is named, and not tried") {
  provided.clear();
  says({"no userspace provider for mlx5_0", "ibverbs-providers"});
  CHECK(echoes == 0);
}

TEST_CASE_METHOD(made_up, "each node is compared with sysfs") {
  SECTION("missing") {
    remove("dev/infiniband/uverbs0");
    provided.clear();
    says({"/dev/infiniband/uverbs0 is missing", "mknod -m 0666 /dev/infiniband/uverbs0 c 1 3"});
  }
  SECTION("another device, or a plain file") {
    link_node("rdma_cm", GENERATE("/dev/null", "/proc/version"));
    says({"/dev/infiniband/rdma_cm is not character device 1:5", "rm /dev/infiniband/rdma_cm"});
    CHECK(echoes == 0);
  }
  SECTION("permissions") {
    // A pseudo-terminal is a character device whose mode any user can set.
    const posix::descriptor terminal(::posix_openpt(O_RDWR | O_NOCTTY));
    if (!terminal || ::unlockpt(terminal.get()) != 0)
      return skip("this machine has no pseudo-terminals");
    const std::string path = ::ptsname(terminal.get());
    struct stat found{};
    REQUIRE((::stat(path.c_str(), &found) == 0 && ::chmod(path.c_str(), 0600) == 0));
    put("sys/class/misc/rdma_cm/dev",
        fmt::format("{}:{}\n", major(found.st_rdev), minor(found.st_rdev)));
    link_node("rdma_cm", path);
    says({"rdma_cm has mode 0600, not 0666", "chmod 0666 /dev/infiniband/rdma_cm"});
    put("sys/class/misc/rdma_cm/uevent", "DEVNAME=infiniband/rdma_cm\nDEVMODE=0600\n");
    CHECK(said().empty());
  }
}

TEST_CASE_METHOD(made_up, "a port's state, addresses, GIDs and MTU are checked") {
  SECTION("down") {
    put(port_folder + "state", "1: DOWN\n");
    says({"mlx5_0 port 1 is not active", "ip link set dev ens1 up"});
  }
  SECTION("a spare port that is down is a note") {
    put("sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN\n");
    says({"mlx5_0 port 2 is not active"}, verdict::note);
  }
  SECTION("InfiniBand") {
    put(port_folder + "link_layer", "InfiniBand\n");
    remove(port_folder + "gid_attrs");
    says({"no IPoIB interface", "modprobe ib_ipoib"});
    put("sys/class/net/ens1/address",
        "00:00:01:49:fe:80:00:00:00:00:00:00:02:02:c9:ff:fe:00:00:01\n");
    CHECK(said().empty());
    put(port_folder + "state", "2: INIT\n");
    says({"no subnet manager", "opensm"});
  }
  SECTION("no address") {
    addresses.clear();
    says({"no IP address on ens1", "ip address add"});
  }
  SECTION("no GID") {
    addresses["ens1"] = {"192.0.2.7"};
    says({"no GID for 192.0.2.7"});
  }
  SECTION("packets that the interface cannot carry") {
    put("sys/class/net/ens1/mtu", "4100\n");
    says({"does not fit", "ip link set dev ens1 mtu 4200"});
  }
  SECTION("a small MTU is a note") {
    mtu = 1024;
    says({"an MTU of 1024"}, verdict::note);
  }
}

TEST_CASE_METHOD(made_up, "a registration mode that fails is a finding, unless nothing needs it") {
  failures[registration::window] = {errc::fabric_failure, "LOCAL_INV completed with MW_BIND_ERR"};
  says({"fails in mode window", "MW_BIND_ERR", "--registration region"});
  picked = registration::region;
  says({"fails in mode window"}, verdict::note);
  failures[registration::window] = {errc::unsupported, "no windows"};
  CHECK(said(verdict::note).empty());
  failures[registration::region] = {errc::no_memory, "not enough locked memory"};
  says({"fails in mode region", "unlimited"});
}

TEST_CASE("the locked-memory limit is held against the longest call") {
  rlimit before{};
  ::getrlimit(RLIMIT_MEMLOCK, &before);
  if (before.rlim_max < rlim_t{8} << 20U)
    return skip("the hard limit on locked memory is below 8 MiB");
  const auto is_enough = [&](rlim_t kib, std::size_t payload) {
    const rlimit lowered{kib << 10U, before.rlim_max};
    doctor::report out;
    ::setrlimit(RLIMIT_MEMLOCK, &lowered);
    doctor::check_locked_memory({.memlock_limit = posix::memlock_limit()}, {.max_payload = payload},
                                out);
    ::setrlimit(RLIMIT_MEMLOCK, &before);
    CHECK(out.checks.at(0).text.starts_with(fmt::format("RLIMIT_MEMLOCK is {} KiB", kib)));
    return out.all(verdict::finding).empty();
  };
  CHECK_FALSE(is_enough(0, 1 << 20));
  CHECK_FALSE(is_enough(64, 1 << 20));
  CHECK_FALSE(is_enough(1024, 1 << 20));
  CHECK(is_enough(8192, 1 << 20));
  CHECK_FALSE(is_enough(8192, 16 << 20));
}

TEST_CASE_METHOD(made_up, "CAP_IPC_LOCK lifts the locked-memory limit, except on siw") {
  memlock_limit = 64 << 10;
  says({"RLIMIT_MEMLOCK is 64 KiB", "LimitMEMLOCK="});
  has_cap_ipc_lock = true;
  CHECK(said().empty());
  CHECK(said(verdict::ok).find("64 KiB, but CAP_IPC_LOCK lifts it") != std::string::npos);
  put("sys/class/infiniband/renamed/node_desc", "Software iWARP stack\n");
  says({"RLIMIT_MEMLOCK is 64 KiB", "on siw, where CAP_IPC_LOCK does not lift it"});
}

TEST_CASE_METHOD(made_up, "a name from the system is one word of a command") {
  name_interface("a;b'$(c)");
  put(port_folder + "state", "1: DOWN\n");
  says({R"(ip link set dev 'a;b'\''$(c)' up)"});

  for (const std::string name :
       {"eth0", "", "a b", "it's", "$(echo x)`echo y`*", "~", "a\n\x1b[2J'\xff", "é"}) {
    const std::string word = doctor::shell_word(name);
    CHECK(word.find_first_of("\n\x1b\xff") == std::string::npos);
    CHECK(run({"/bin/bash", "-c", "printf '<%s>' " + word}).out == "<" + name + ">");
  }
}

} // namespace rpcrdma::test
