// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/module_tree.hpp"

#include "doctor/report.hpp"
#include "posix/system_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iterator>
#include <sstream>

namespace rpcrdma::doctor {
namespace {

std::vector<std::string> words_in(const std::string& line) {
  std::istringstream in(line);
  return {std::istream_iterator<std::string>(in), {}};
}

/// "kernel/a/rdma-cm.ko.xz" and "rdma-cm" both name rdma_cm.
std::string module_name(const std::string& file) {
  std::string name = file.substr(file.rfind('/') + 1);
  name.resize(std::min(name.size(), name.find(".ko")));
  std::ranges::replace(name, '-', '_');
  return name;
}

/// The release that a module was built for. Empty for a compressed file.
std::string release_in_vermagic(const std::filesystem::path& file) {
  constexpr std::string_view key = "vermagic=";
  std::ifstream in(file, std::ios::binary);
  for (std::string field; file.extension() == ".ko" && std::getline(in, field, '\0');)
    if (field.starts_with(key))
      return field.substr(key.size(), field.find(' ') - key.size());
  return {};
}

/// Distributions use `install` for real work too, so only a command that does nothing is a ban.
bool is_ban(const std::vector<std::string>& words, const std::string& name) {
  if (words.size() < 2 || module_name(words[1]) != name)
    return false;
  if (words[0] != "install" || words.size() < 3)
    return words[0] == "blacklist";
  const auto program = std::filesystem::path(words[2]).filename();
  return program == "false" || program == "true" || program == "exit" || program == ":";
}

} // namespace

const std::set<std::string>& core_modules() {
  static const std::set<std::string> names{"ib_core", "ib_uverbs", "ib_cm",
                                           "iw_cm",   "rdma_cm",   "rdma_ucm"};
  return names;
}

module_tree::module_tree(const machine& host)
    : host_(&host), release_(host.release()), folder_(host.root / "lib/modules" / release_) {
  for (const std::string& file : posix::lines_of(folder_ / "modules.builtin"))
    built_in_.insert(module_name(file));
  read_dependencies();
  // A container sees what is loaded, and none of the files.
  for (const auto& user : posix::visible_entries(host.root / "sys/module/ib_core/holders"))
    modules_.try_emplace(user.filename());
  for (const std::string& name : core_modules())
    modules_.try_emplace(name);
}

void module_tree::read_dependencies() {
  const auto add = [this](const std::string& file) {
    std::string name = module_name(file);
    files_[name] = std::filesystem::path("/lib/modules") / release_ / file;
    return name;
  };
  const std::string marker = built_in_.contains("ib_core") ? "/infiniband/" : "/ib_core.ko";
  for (const std::string& line : posix::lines_of(folder_ / "modules.dep")) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos || line.find(marker) == std::string::npos)
      continue;
    std::set<std::string>& needs = modules_[add(line.substr(0, colon))];
    for (const std::string& file : words_in(line.substr(colon + 1)))
      needs.insert(add(file));
  }
}

bool module_tree::is_loaded(const std::string& name) const {
  if (name == "rdma_ucm")
    return host_->has_rdma_cm();
  if (name == "ib_uverbs")
    return host_->has_verbs();
  return built_in_.contains(name) || posix::is_visible(host_->root / "sys/module" / name);
}

bool module_tree::is_foreign(const std::string& name) const {
  if (is_loaded(name))
    return posix::first_line(host_->root / "sys/module" / name / "taint").find('O') !=
           std::string::npos;
  return !foreign_file(name).empty();
}

bool module_tree::has_file(const std::string& name) const { return files_.contains(name); }

std::string module_tree::foreign_file(const std::string& name) const {
  const auto listed = files_.find(name);
  const std::string file = listed != files_.end() ? listed->second.string() : "";
  return file.starts_with(fmt::format("/lib/modules/{}/kernel/", release_)) ? "" : file;
}

std::optional<obstacle> module_tree::obstacle_to(const std::string& name) const {
  if (!posix::is_visible(folder_ / "modules.dep"))
    return explain_no_modules();
  std::set<std::string> chain{name};
  if (const auto found = modules_.find(name); found != modules_.end())
    chain.insert(found->second.begin(), found->second.end());
  for (const std::string& each : chain) {
    if (is_loaded(each))
      continue;
    for (const auto look :
         {&module_tree::fault_of_file, &module_tree::ban_in_files, &module_tree::ban_at_boot})
      if (auto found = (this->*look)(each))
        return found;
  }
  if (posix::first_line(host_->root / "proc/sys/kernel/modules_disabled") == "1")
    return obstacle{
        "kernel.modules_disabled is set, until the next boot",
        fmt::format("echo {} | sudo tee -a /etc/modules-load.d/rdma.conf && sudo reboot",
                    shell_word(name))};
  return std::nullopt;
}

std::string module_tree::restore(const std::string& name) const {
  if (is_foreign(name))
    return "sudo dkms autoinstall && sudo depmod -a";
  std::vector<std::string> foreign_core;
  std::ranges::copy_if(core_modules(), std::back_inserter(foreign_core),
                       [this](const std::string& each) { return is_foreign(each); });
  return foreign_core.empty() ? reinstall_kernel() : set_aside(foreign_core);
}

std::string module_tree::set_aside(const std::vector<std::string>& names) const {
  if (posix::is_visible(host_->root / "usr/sbin/ofed_uninstall.sh"))
    return "sudo ofed_uninstall.sh && sudo reboot";
  std::string files;
  for (const std::string& name : names)
    if (const auto file = foreign_file(name); !file.empty())
      files += ' ' + shell_word(file);
  return files.empty()
             ? "sudo reboot"
             : fmt::format("sudo mv -t /var/tmp{} && sudo depmod -a && sudo reboot", files);
}

obstacle module_tree::explain_no_modules() const {
  if (posix::is_visible(folder_ / "kernel"))
    return {fmt::format("/lib/modules/{}/modules.dep is missing", release_), "sudo depmod -a"};
  std::vector<std::string> others;
  for (const auto& folder : posix::visible_entries(folder_.parent_path()))
    if (posix::is_visible(folder / "modules.dep"))
      others.push_back(folder.filename());
  if (others.empty())
    return {fmt::format("the running kernel, {}, has no modules in /lib/modules", release_),
            reinstall_kernel()};
  return {fmt::format("the installed modules are for another kernel ({}), and {} is running",
                      fmt::join(others, ", "), release_),
          "sudo reboot"};
}

std::optional<obstacle> module_tree::fault_of_file(const std::string& name) const {
  const auto listed = files_.find(name);
  if (listed == files_.end())
    return obstacle{fmt::format("{} is missing from /lib/modules/{}", name, release_),
                    reinstall_kernel()};
  const std::filesystem::path& file = listed->second;
  const auto here = host_->root / file.relative_path();
  if (!posix::is_visible(here))
    return obstacle{fmt::format("{} is missing, though modules.dep lists it", file.string()),
                    reinstall_kernel()};
  // weak-updates links to other releases on purpose, where the symbols' versions agree.
  const std::string built_for = release_in_vermagic(here);
  if (built_for.empty() || built_for == release_ ||
      file.string().find("/weak-updates/") != std::string::npos)
    return std::nullopt;
  return obstacle{fmt::format("{} was built for another kernel ({}), and {} is running",
                              file.string(), built_for, release_),
                  restore(name)};
}

std::optional<obstacle> module_tree::ban_in_files(const std::string& name) const {
  std::set<std::string> seen; // A file hides those of its name in later folders.
  for (const char* folder : {"etc/modprobe.d", "run/modprobe.d", "usr/local/lib/modprobe.d",
                             "usr/lib/modprobe.d", "lib/modprobe.d"})
    for (const auto& file : posix::visible_entries(host_->root / folder)) {
      if (file.extension() != ".conf" || !seen.insert(file.filename()).second)
        continue;
      const auto lines = posix::lines_of(file);
      const auto ban = std::ranges::find_if(
          lines, [&](const std::string& line) { return is_ban(words_in(line), name); });
      if (ban == lines.end())
        continue;
      const auto number = ban - lines.begin() + 1;
      const auto shown = fmt::format("/{}/{}", folder, file.filename().string());
      return obstacle{fmt::format("line {} of {} forbids it: {}", number, shown, *ban),
                      fmt::format("sudo sed -i '{}s/^/#/' {} && sudo modprobe {}", number,
                                  shell_word(shown), shell_word(name))};
    }
  return std::nullopt;
}

std::optional<obstacle> module_tree::ban_at_boot(const std::string& name) const {
  for (const std::string& option : words_in(posix::first_line(host_->root / "proc/cmdline"))) {
    const bool by_kernel = option.starts_with("module_blacklist=");
    if (!by_kernel && !option.starts_with("modprobe.blacklist="))
      continue;
    std::string list = fmt::format(",{},", option.substr(option.find('=') + 1));
    std::ranges::replace(list, '-', '_');
    if (list.find(fmt::format(",{},", name)) != std::string::npos)
      return obstacle{"the kernel's command line forbids it: " + option,
                      by_kernel ? "sudoedit /etc/default/grub && sudo update-grub && sudo reboot"
                                : "sudo modprobe " + shell_word(name)};
  }
  return std::nullopt;
}

std::string module_tree::reinstall_kernel() const {
  return host_->reinstall("linux-image-" + release_, "kernel-modules-" + release_);
}

} // namespace rpcrdma::doctor
