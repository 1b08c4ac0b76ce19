// SPDX-License-Identifier: BSD-3-Clause
#include "common/metrics.hpp"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <fmt/format.h>

#include <memory>
#include <string>

namespace rpcrdma::cli {
namespace {

namespace http = boost::beast::http;

/// Whoever can reach the port must not be able to use up the descriptors that clients need.
constexpr long max_scrapes = 32;

std::string exposition(const std::vector<counter>& counters) {
  std::string text;
  for (const counter& each : counters)
    text += fmt::format("# HELP rpcrdma_{0}{1} {2}\n"
                        "# TYPE rpcrdma_{0}{1} {3}\n"
                        "rpcrdma_{0}{1} {4}\n",
                        each.name, each.is_gauge ? "" : "_total", each.help,
                        each.is_gauge ? "gauge" : "counter", each.value);
  return text;
}

struct scrape {
  explicit scrape(tcp::socket scraper)
      : socket(std::move(scraper)), deadline(socket.get_executor(), std::chrono::seconds(10)) {}

  void prepare_answer(const metrics_server::counter_source& counters) {
    const std::string_view target = question.target();
    const std::string_view path = target.substr(0, target.find('?'));
    if (question.method() != http::verb::get && question.method() != http::verb::head) {
      answer.result(http::status::method_not_allowed);
      answer.set(http::field::allow, "GET, HEAD");
    } else if (path != "/metrics" && path != "/") {
      answer.result(http::status::not_found);
    } else {
      answer.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
      answer.body() = exposition(counters());
    }
    answer.keep_alive(false);
    answer.prepare_payload();
    if (question.method() == http::verb::head)
      answer.body().clear();
  }

  tcp::socket socket;
  asio::steady_timer deadline;
  boost::beast::flat_buffer input;
  http::request<http::empty_body> question;
  http::response<http::string_body> answer;
};

} // namespace

metrics_server::metrics_server(asio::io_context& io, const url& address, counter_source counters)
    : counters_(std::make_shared<counter_source>(std::move(counters))),
      listener_(
          io, address, [&io]() -> asio::io_context& { return io; },
          [this](tcp::socket scraper) { serve(std::move(scraper)); }) {}

std::string metrics_server::announcement() const {
  const std::string bound = listener_.address().to_string();
  return fmt::format("metrics on http{}/metrics", bound.substr(bound.find(':')));
}

void metrics_server::serve(tcp::socket scraper) {
  if (counters_.use_count() > max_scrapes)
    return;
  const auto state = std::make_shared<scrape>(std::move(scraper));
  state->deadline.async_wait([weak = std::weak_ptr(state)](const socket_error&) {
    if (const auto late = weak.lock())
      late->socket = tcp::socket(late->socket.get_executor());
  });
  http::async_read(state->socket, state->input, state->question,
                   [state, source = counters_](const socket_error& failure, std::size_t) {
                     if (failure)
                       return;
                     state->prepare_answer(*source);
                     http::async_write(state->socket, state->answer,
                                       [state](const socket_error&, std::size_t) {});
                   });
}

} // namespace rpcrdma::cli
