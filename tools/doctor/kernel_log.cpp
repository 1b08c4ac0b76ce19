// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/checks.hpp"
#include "posix/descriptor.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <sstream>

namespace rpcrdma::doctor {
namespace {

/// Reading /dev/kmsg takes nothing out of the log. EPIPE says that records were overwritten.
std::string read_records(const posix::descriptor& log) {
  std::string records;
  std::array<char, 8192> record{};
  for (;;) {
    const ssize_t size = ::read(log.get(), record.data(), record.size());
    if (size > 0)
      records.append(record.data(), static_cast<std::size_t>(size));
    else if (size == 0 || errno != EPIPE)
      return records;
  }
}

bool is_rdma_name(std::string_view name) {
  name.remove_prefix(std::min(name.size(), name.find_first_not_of('_')));
  return std::ranges::any_of(std::array{"ib_", "iw_", "rdma", "mlx"},
                             [&](const char* prefix) { return name.starts_with(prefix); }) ||
         name.ends_with("rdma") || name == "siw";
}

/// The RDMA module that a line such as "rpcrdma: Unknown symbol ib_drain_qp (err -22)" refuses.
std::string refused_module(const std::string& line, const module_tree& tree) {
  const std::size_t colon = line.find(": ");
  if (colon == std::string::npos || line.find(' ') < colon)
    return {};
  std::string name = line.substr(0, colon);
  const std::string_view rest = std::string_view(line).substr(colon + 2);
  for (const std::string_view words : {"Unknown symbol ", "disagrees about version of symbol ",
                                       "no symbol version for ", "version magic "})
    if (rest.starts_with(words) && (tree.modules().contains(name) || is_rdma_name(name) ||
                                    is_rdma_name(rest.substr(words.size()))))
      return name;
  return {};
}

} // namespace

void check_kernel_log(const machine& host, const module_tree& tree, report& out) {
  const posix::descriptor log(
      ::open((host.root / "dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (const int number = errno; !log)
    return out.note("kernel log",
                    fmt::format("it cannot be read ({}), so modules that the kernel refused are "
                                "not seen",
                                posix::errno_text(number)),
                    "sudo rpcrdma doctor");

  std::map<std::string, std::vector<std::string>> refusals;
  std::istringstream records(read_records(log));
  for (std::string record; std::getline(records, record);) {
    std::string line = record.substr(record.find(';') + 1); // After level, number and time.
    if (const auto name = refused_module(line, tree); !name.empty())
      refusals[name].push_back(std::move(line));
  }
  if (refusals.empty())
    out.ok("kernel log", "no RDMA module was refused");
  for (const auto& [name, lines] : refusals) {
    // Two lines, because each symbol that disagrees is then also reported as unknown.
    std::string quote = fmt::format("\"{}\"", lines[0]);
    if (lines.size() > 1)
      quote += fmt::format(", \"{}\"", lines[1]);
    if (lines.size() > 2)
      quote += fmt::format(" and {} more", lines.size() - 2);
    if (tree.is_loaded(name))
      out.note("kernel log", fmt::format("{} was refused, and has loaded since: {}", name, quote));
    else
      out.finding("kernel log",
                  fmt::format("{} was refused, most likely because it was built for another RDMA "
                              "stack or another kernel: {}",
                              name, quote),
                  tree.restore(name));
  }
}

} // namespace rpcrdma::doctor
