// SPDX-License-Identifier: BSD-3-Clause
// The HTML report: one page with inline SVG, and no script or link.

#include "common/console.hpp"
#include "common/html.hpp"
#include "program/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace rpcrdma::bench {
namespace {

constexpr const char* page_style = R"(
h3 { margin: 1.6em 0 .3em }
.scroll { overflow-x: auto }
table { font-variant-numeric: tabular-nums }
th { white-space: nowrap }
.figures { width: 100%; white-space: nowrap; font-size: 13px }
.figures tr { border-bottom: 1px solid #eaeef2 }
.figures td + td, .figures th + th { text-align: right }
.note { color: #57606a; font-size: 13px; margin: .2em .5em }
.charts { display: grid; gap: 1em;
          grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)) }
.verdicts { width: 100% }
.verdicts tr { border-bottom: 1px solid #eaeef2 }
.verdicts th, .verdicts td { vertical-align: middle; padding: .35em .5em }
.verdicts th { width: 20% }
.bars { width: 34%; font-size: 13px; white-space: nowrap }
.bar { display: inline-block; height: 11px; margin-right: .4em }
.key { margin-right: 1.5em; overflow-wrap: anywhere }
svg { width: 100%; height: auto }
)";

std::string escaped(std::string_view text) { return cli::html_text(cli::printable(text)); }

/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
std::string_view server_colour(std::size_t index) {
  constexpr auto colours = std::to_array<std::string_view>(
      {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"});
  return colours[index % colours.size()];
}

/// Workloads that differ along one axis, by their place on it.
using series = std::map<double, const workload_result*>;

/// The steps of 1, 2 and 5 that just span a range. None if the range is empty.
std::vector<double> ticks_over(double low, double high) {
  std::vector<double> ticks;
  for (int power = -3; low <= high && power < 15; ++power)
    for (const double step : {1, 2, 5}) {
      const double tick = step * std::pow(10, power);
      if (tick <= low)
        ticks.clear();
      if (ticks.size() < 2 || ticks.back() < high)
        ticks.push_back(tick);
    }
  return ticks;
}

/// One metric of every contender along a series. Both axes are logarithmic.
class chart {
public:
  chart(const series& points, metric which) : points_(&points), which_(which) {
    double low = HUGE_VAL;
    double high = 0;
    for (const auto& [x, one] : points)
      for (const contender_result& each : one->contenders) {
        if (std::ranges::find(lines_, each.name, &contender_result::name) == lines_.end())
          lines_.push_back(&each);
        if (const spread values = each.of(which); values.low > 0) {
          low = std::min(low, values.low);
          high = std::max(high, values.high);
        }
      }
    ticks_ = ticks_over(low, high);
  }

  [[nodiscard]] std::string draw(const std::string& title, std::string (*label)(double)) const {
    if (ticks_.size() < 2)
      return {};
    const std::size_t height = 290 + (17 * ((lines_.size() + key_columns() - 1) / key_columns()));
    std::string svg =
        fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 520 {0}" role="img" )"
                    R"(font-family="sans-serif" font-size="11" fill="#1c2128"><title>{1}</title>)"
                    R"(<rect width="520" height="{0}" fill="#fff"/>)"
                    R"(<text x="8" y="16" font-size="13" font-weight="bold">{1}</text>)",
                    height, escaped(title));
    for (const double tick : ticks_)
      svg += fmt::format(R"(<path d="M50 {0:.1f}H505" stroke="#eaeef2"/>)"
                         R"(<text x="44" y="{0:.1f}" dy="4" text-anchor="end">{1}</text>)",
                         y_of(tick), number_text(tick));
    for (const auto& [x, one] : *points_)
      svg += fmt::format(R"(<text x="{:.1f}" y="268" text-anchor="middle">{}</text>)", x_of(x),
                         label(x));
    for (std::size_t index = lines_.size(); index-- != 0;)
      svg += draw_line(index);
    return svg + "</svg>\n";
  }

private:
  /// A colour is a server, or a contender in all its ways of waiting. Dashes mean that a contender
  /// sleeps.
  static std::string_view colour_of(const contender_result& line, std::size_t index) {
    if (line.transport)
      return server_colour(index);
    if (line.kind == contender::library)
      return line.name.find("region") == std::string::npos ? "#0072b2" : "#009e73";
    if (line.kind == contender::library_tcp)
      return "#b8860b";
    if (line.kind == contender::tirpc)
      return line.name.ends_with("best") ? "#8e3b8a" : "#d99ac5";
    return line.kind == contender::pipelined ? "#d55e00" : "#6e7781";
  }

  [[nodiscard]] std::string draw_line(std::size_t index) const {
    const contender_result& line = *lines_[index];
    std::string corners;
    std::string marks;
    for (const auto& [x, one] : *points_) {
      const auto found = std::ranges::find(one->contenders, line.name, &contender_result::name);
      const spread values = found == one->contenders.end() ? spread{} : found->of(which_);
      if (!(values.low > 0))
        continue;
      corners += fmt::format("{:.1f},{:.1f} ", x_of(x), y_of(values.median));
      marks += fmt::format(
          R"(<path d="M{0:.1f} {1:.1f}V{2:.1f}" opacity=".5"/>)"
          R"(<circle cx="{0:.1f}" cy="{3:.1f}" r="2.5"><title>{4}: {5}</title></circle>)",
          x_of(x), y_of(values.low), y_of(values.high), y_of(values.median), escaped(line.name),
          number_text(values.median));
    }
    const std::size_t left = 50 + (230 * (index % key_columns()));
    const std::size_t top = 288 + (17 * (index / key_columns()));
    return fmt::format(
        R"(<g stroke="{0}" fill="{0}">{1}<g fill="none" stroke-width="2" stroke-dasharray="{2}">)"
        R"(<polyline points="{3}"/><path d="M{4} {5}h24"/></g></g>)"
        R"(<text x="{4}" y="{5}" dx="30" dy="4">{6}</text>)",
        colour_of(line, index), marks, line.spins || line.transport ? "none" : "5 3", corners, left,
        top, escaped(line.name));
  }

  /// A URL may need the whole width.
  [[nodiscard]] std::size_t key_columns() const { return lines_.front()->transport ? 1 : 2; }

  [[nodiscard]] double x_of(double value) const {
    const auto place = [](double x) { return std::log(std::max(x, 0.5)); };
    const double first = place(points_->begin()->first);
    return 75 + (405 * (place(value) - first) / (place(points_->rbegin()->first) - first));
  }
  [[nodiscard]] double y_of(double value) const {
    return 250 -
           (218 * std::log(value / ticks_.front()) / std::log(ticks_.back() / ticks_.front()));
  }

  const series* points_;
  metric which_;
  std::vector<const contender_result*> lines_;
  std::vector<double> ticks_;
};

struct chart_axis {
  const char* name;
  double (*place)(const workload&);
  std::string (*label)(double);
};

constexpr std::array<chart_axis, 3> chart_axes{{
    {"size", [](const workload& load) { return double(load.size); }, size_text},
    {"depth", [](const workload& load) { return double(load.depth); }, number_text},
    {"connections", [](const workload& load) { return double(load.connections); }, number_text},
}};

/// What the workloads of one series have in common.
std::string series_title(const workload& load, std::string_view axis) {
  std::string title = name_of(load);
  if (axis != "size" && has_payload(load.op))
    title += " " + size_text(double(load.size));
  if (axis != "depth")
    title += fmt::format(", depth {}", load.depth);
  if (axis != "connections" && load.connections != 1)
    title += fmt::format(", {} connections", load.connections);
  return title;
}

std::string charts_along(const comparison& results, const chart_axis& axis) {
  std::vector<std::string> titles;
  std::map<std::string, series> groups;
  for (const workload_result& one : results.workloads) {
    const std::string title = series_title(one.load, axis.name);
    series& points = groups[title];
    if (points.emplace(axis.place(one.load), &one).second && points.size() == 2)
      titles.push_back(title);
  }
  std::string html;
  for (const std::string& title : titles) {
    const series& points = groups[title];
    const bool has_bytes = points.rbegin()->second->load.size != 0;
    html +=
        chart(points, has_bytes ? &figures::bytes_per_second : &figures::calls_per_second)
            .draw(fmt::format("{}: {}/s by {}", title, has_bytes ? "bytes" : "calls", axis.name),
                  axis.label);
    html += chart(points, &figures::p50_us)
                .draw(fmt::format("{}: p50 in µs by {}", title, axis.name), axis.label);
  }
  if (html.empty())
    return html;
  return fmt::format("<h2>By {}</h2>\n<p class=note>Logarithmic axes. Points are medians, and "
                     "whiskers span the rounds.</p>\n<div class=charts>\n{}</div>\n",
                     axis.name, html);
}

std::string html_table(const workload_result& one) {
  std::string html =
      fmt::format("<h3>{}</h3>\n<div class=scroll><table class=figures>\n", title_of(one.load));
  for (const char* tag = "th"; const auto& row : cells_of(one)) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += fmt::format("<{0}>{1}</{0}>", tag, escaped(cell));
    html += "</tr>\n";
    tag = "td";
  }
  html += "</table></div>\n";
  for (const std::string& remark : remarks_on(one))
    html += fmt::format("<p class=note>{}</p>\n", escaped(remark));
  if (const verdict judged = verdict_on(one); !judged.text.empty())
    html += fmt::format("<p><b>Verdict:</b> {}</p>\n", escaped(judged.text));
  return html;
}

std::string_view page_title(const comparison& results) {
  if (!results.is_of_servers())
    return "RDMA against TCP";
  const workload_result& one = results.workloads.front();
  const auto on_tcp = std::ranges::count(one.contenders, scheme::tcp, &contender_result::transport);
  if (on_tcp == std::ssize(one.contenders))
    return "NFS on TCP";
  return on_tcp == 0 ? "NFS on RDMA" : "NFS on RDMA against TCP";
}

std::string where_tcp_wins(const comparison& results) {
  std::string wins;
  for (const workload_result& one : results.workloads)
    if (const std::string winners = one.tcp_winners(); !winners.empty())
      wins += fmt::format("<li><b>{}:</b> {}.</li>\n", title_of(one.load), escaped(winners));
  return "<h2>Where TCP wins</h2>\n" +
         (wins.empty() ? "<p>In none of the comparisons made.</p>\n" : "<ul>\n" + wins + "</ul>\n");
}

std::string bar_of(std::size_t index, const std::string& width) {
  return fmt::format(R"(<span class=bar style="width:{};background:{}"></span>)", width,
                     server_colour(index));
}

/// A bar for each server, as long as it is fast by the figure that decides the workload.
std::string bars_of(const workload_result& one) {
  const auto speed = [&one](const contender_result& each) {
    return one.speedup(each.of(one.decider()).median, 1);
  };
  const double fastest = speed(*std::ranges::max_element(one.contenders, {}, speed));
  std::string html;
  for (std::size_t index = 0; const contender_result& each : one.contenders) {
    const std::string label =
        (one.is_about_latency() ? "p50 " : "") + speed_text(one, each.of(one.decider()).median);
    html += fmt::format("<div>{}{}</div>",
                        bar_of(index++, fmt::format("{:.1f}%", 68 * speed(each) / fastest)), label);
  }
  return html;
}

std::string summary_of_servers(const comparison& results) {
  const std::vector<contender_result>& servers = results.workloads.front().contenders;
  std::string html = fmt::format("<h2>{}</h2>\n<p>", servers.size() > 1 ? "Verdicts" : "Summary");
  for (std::size_t index = 0; const contender_result& each : servers)
    html +=
        fmt::format("<span class=key>{}{}</span> ", bar_of(index++, "11px"), escaped(each.name));
  html += "A longer bar is faster.</p>\n<div class=scroll><table class=verdicts>\n";
  for (const workload_result& one : results.workloads) {
    html += fmt::format("<tr><th>{}</th><td class=bars>{}</td><td>{}", title_of(one.load),
                        bars_of(one), escaped(verdict_on(one).text));
    for (const std::string& note : one.notes)
      html += fmt::format("<p class=note>{}</p>", escaped(note));
    html += "</td></tr>\n";
  }
  return html + "</table></div>\n";
}

} // namespace

std::string to_html(const comparison& results) {
  const std::string_view title = page_title(results);
  std::string html = cli::html_head(title, page_style) + fmt::format("<h1>{}</h1>\n", title);
  if (results.software_rdma)
    html += fmt::format("<p class=notice>{}</p>\n", escaped(software_notice));
  html += "<table>\n";
  for (const auto& [name, value] : results.settings)
    html += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", escaped(name), escaped(value));
  html += "</table>\n";
  for (const std::string& note : results.notes)
    html += fmt::format("<p class=note>{}</p>\n", escaped(note));

  html += results.is_of_servers() ? summary_of_servers(results) : where_tcp_wins(results);
  for (const chart_axis& axis : chart_axes)
    html += charts_along(results, axis);
  std::string legend = results.legend();
  std::ranges::replace(legend, '\n', ' ');
  html += fmt::format("<h2>All figures</h2>\n<p>{}</p>\n", escaped(legend));
  for (const workload_result& one : results.workloads)
    html += html_table(one);
  return html + "</body></html>\n";
}

} // namespace rpcrdma::bench
