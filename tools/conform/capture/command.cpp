// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/command.hpp"

#include "conform/capture/checker.hpp"
#include "conform/capture/file.hpp"
#include "conform/report.hpp"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

namespace rpcrdma::conform::capture_mode {
namespace {

struct capture_flags {
  std::string path;
  bool shows_messages = false;
  report_flags reporting;
};

void enter_results(capture_state& shared, report& results) {
  const std::vector<case_info> cases = case_list();
  for (std::size_t index = 0; index < cases.size(); ++index)
    shared.totals.failed_frames[cases[index].id] = shared.found[rule{index}].frames;
  const bool has_messages = shared.totals.messages != 0;
  if (!has_messages)
    results.stop(fmt::format("found no RPC-over-RDMA message in {}",
                             counted(shared.totals.frames, "frame")));
  const bool has_connections = !shared.totals.connections.empty();
  results.describe_capture(std::move(shared.totals));
  for (std::size_t index = 0; has_connections && index < cases.size(); ++index)
    results.add(cases[index].id, shared.found[rule{index}].to_outcome());
}

int check_capture(const capture_flags& flags) {
  if (flags.reporting.list)
    return report(flags.reporting, "capture", "", case_list()).list();
  if (flags.path.empty())
    throw CLI::RequiredError("FILE");
  capture_file file(flags.path);
  flags.reporting.protect(flags.path == "-" ? "/dev/stdin" : flags.path, "the capture");
  report results(flags.reporting, "capture", flags.path, case_list());

  checker check;
  if (flags.shows_messages)
    check.shared.observer = [](const std::string& sender, const seen_message& message) {
      fmt::print("from {} in {}\n", sender, show(message));
    };
  while (const std::optional<capture_file::record> next = file.next())
    check.add(next->link_type, next->frame, next->time);
  check.finish();

  summary& totals = check.shared.totals;
  if (file.is_truncated())
    totals.notes.push_back(fmt::format("the file is cut off after frame {}", totals.frames));
  if (!file.failure().empty())
    results.stop(fmt::format("cannot read on after frame {}: {}", totals.frames, file.failure()));
  enter_results(check.shared, results);
  return results.finish();
}

} // namespace

cli::action declare(CLI::App& app) {
  const auto flags = std::make_shared<capture_flags>();
  app.footer("It reads RoCE v1 and v2, InfiniBand and iWARP, and sends nothing. What an incomplete "
             "capture\ncannot show is reported as not judged, and never as a failure.");
  app.add_option("FILE", flags->path,
                 "A pcap or pcapng file, plain or gzipped, or - for standard input");
  CLI::Option* messages = app.add_flag("--messages", flags->shows_messages,
                                       "Also print each message, with its frame number");
  add_report_flags(app, flags->reporting);
  app.remove_option(app.get_option("--dangerous"));
  messages->excludes("--json");
  return [flags] { return check_capture(*flags); };
}

} // namespace rpcrdma::conform::capture_mode
