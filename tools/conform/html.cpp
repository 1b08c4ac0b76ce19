// SPDX-License-Identifier: BSD-3-Clause

// The results as one page to hand to a vendor.

#include "common/html.hpp"
#include "conform/formats.hpp"

#include <rpcrdma/version.h>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <sstream>

namespace rpcrdma::conform {
namespace {

constexpr const char* page_style = R"(
body { overflow-wrap: anywhere }
h3 { margin: 1.4em 0 .3em; font-size: 1em }
a { color: #0550ae }
table { width: 100%; table-layout: fixed }
th { width: 6.5em; color: #57606a; font-weight: normal }
code, pre { font: 13px/1.45 ui-monospace, monospace }
pre { margin: 0 0 .4em; white-space: pre-wrap }
.cases tr { border-bottom: 1px solid #eaeef2 }
.cases td:first-child { width: 5.5em; font-weight: 600 }
.cases td:nth-child(2) { width: 30% }
.breach { border-left: 4px solid #b3261e; padding-left: .8em; break-inside: avoid }
.total { font-size: 1.25em }
.passed { color: #116329 }
.failed { color: #b3261e }
.skipped, small { color: #57606a }
)";

std::string markup(std::string_view text) { return cli::html_text(safe_lines(text)); }

/// `content` is markup already.
std::string labelled_row(std::string_view label, std::string_view content) {
  return fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", markup(label), content);
}

std::string preformatted(std::string_view text) { return "<pre>" + markup(text) + "</pre>"; }

/// The numbers in "RFC 8166 4.5.2", by which sections are put in the order of their RFC.
std::vector<unsigned> section_numbers(std::string section) {
  std::ranges::replace_if(section, [](char each) { return each < '0' || each > '9'; }, ' ');
  std::istringstream words(section);
  std::vector<unsigned> numbers;
  for (unsigned each = 0; words >> each;)
    numbers.push_back(each);
  return numbers;
}

using section_map = std::map<std::vector<unsigned>, std::vector<const case_record*>>;

std::string failure_as_html(const case_record& record) {
  const outcome& result = *record.result;
  std::string page = fmt::format(
      "<div class=\"breach\" id=\"{0}\"><h3>{1}, {2}: <code>{0}</code>{3}</h3><table>\n",
      markup(record.info.id), markup(record.info.section), to_string(record.info.level),
      record.may_fail ? " (an expected failure)" : "");
  page += labelled_row("Rule", markup(record.info.rule)) +
          labelled_row("Expected", preformatted(result.expected)) +
          labelled_row("Actual", preformatted(result.actual));
  std::string messages;
  for (const std::string& each : result.messages)
    messages += preformatted(each);
  if (!messages.empty())
    page += labelled_row("Messages", messages);
  return page + "</table></div>\n";
}

std::string failures_as_html(const section_map& sections) {
  std::string page = "<h2>Failures</h2>\n<p>A segment is shown as "
                     "<code>handle:length@offset</code>.</p>\n";
  for (const auto& [numbers, cases] : sections)
    for (const case_record* each : cases)
      if (each->result->verdict == verdict::failed)
        page += failure_as_html(*each);
  return page;
}

std::string case_as_html(const case_record& record) {
  const outcome& result = *record.result;
  std::string id = "<code>" + markup(record.info.id) + "</code>";
  if (result.verdict == verdict::failed)
    id = fmt::format("<a href=\"#{}\">{}</a>", markup(record.info.id), id);
  return fmt::format(
      "<tr><td class=\"{0}\">{0}</td><td>{1}</td><td>{2} <small>({3})</small>{4}"
      "</td></tr>\n",
      to_string(result.verdict), id, markup(record.info.rule), to_string(record.info.level),
      result.reason.empty() ? "" : "<br><small>" + markup(result.reason) + "</small>");
}

std::string sections_as_html(const section_map& sections) {
  std::string page = "<h2>Results by RFC section</h2>\n";
  for (const auto& [numbers, cases] : sections) {
    page += "<h3>" + markup(cases.front()->info.section) + "</h3><table class=\"cases\">\n";
    for (const case_record* each : cases)
      page += case_as_html(*each);
    page += "</table>\n";
  }
  return page;
}

std::string capture_as_html(const capture_mode::summary& capture) {
  std::string page = fmt::format(
      "<h2>Connections</h2>\n<p>The capture has {} in {}. Frame numbers are Wireshark's.</p>\n",
      capture_mode::counted(capture.messages, "RPC-over-RDMA message"),
      capture_mode::counted(capture.frames, "frame"));
  for (const std::string& each : capture.notes)
    page += "<p class=\"notice\">Note: " + markup(each) + ".</p>\n";
  for (const capture_mode::connection_summary& each : capture.connections) {
    page += fmt::format("<h3>{} to {}, on {}</h3><table>\n", markup(each.client),
                        markup(each.server), markup(each.fabric));
    for (const auto& [label, sentence] : each.rows())
      page += labelled_row(label, markup(sentence));
    page += "</table>\n";
  }
  return page;
}

} // namespace

std::string run_as_html(const run_record& run) {
  section_map sections;
  for (const case_record& each : run.cases)
    sections[section_numbers(each.info.section)].push_back(&each);

  const std::size_t failed = run.count(verdict::failed);
  const std::size_t expected = run.expected_failures();
  std::string page = cli::html_head("RPC-over-RDMA conformance: " + markup(run.peer), page_style);
  page += fmt::format(
      "<h1>RPC-over-RDMA conformance</h1>\n"
      "<p><code>rpcrdma conform {1}</code> {2} on <code>{0}</code>, at {3:%F %R} UTC.</p>\n"
      "<p class=\"total\"><b class=\"passed\">{4} passed</b>, <b class=\"{5}\">{6} failed</b>{7}, "
      "<b class=\"skipped\">{8} skipped</b></p>\n",
      markup(run.peer), markup(run.mode), rpcrdma_version(), fmt::gmtime(std::time(nullptr)),
      run.count(verdict::passed), failed == 0 ? "skipped" : "failed", failed,
      expected == 0 ? "" : fmt::format(" ({} as expected)", expected), run.count(verdict::skipped));
  if (!run.stopped.empty())
    page += "<p class=\"notice\">The run stopped early: " + markup(run.stopped) + "</p>\n";
  if (failed != 0)
    page += failures_as_html(sections);
  if (run.capture)
    page += capture_as_html(*run.capture);
  return page + sections_as_html(sections) + "</body></html>\n";
}

} // namespace rpcrdma::conform
