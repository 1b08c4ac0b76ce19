// SPDX-License-Identifier: BSD-3-Clause
#include "program/control.hpp"

#include "common/console.hpp"
#include "contenders/library.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace rpcrdma::bench {
namespace {

constexpr std::size_t max_answer_text = 512;
constexpr std::uint32_t no_tos = 256;

/// Each of these is one XDR word of `open`. The type of service follows, or `no_tos`.
void for_each_setting(auto& server, auto&& visit) {
  auto& link = server.transport.connection;
  auto& load = server.load;
  [&visit](auto&... settings) {
    (visit(settings), ...);
  }(server.kind, server.threads.threads, server.threads.poll, link.inline_size, link.credits,
    link.max_payload, link.remote_invalidation, link.crc, load.op, load.size, load.depth,
    load.connections, load.check);
}

} // namespace

void append_answer(message& to, const control_answer& answer) {
  std::string text = answer.text.substr(0, max_answer_text);
  to.append_u32(answer.failed ? 1 : 0);
  to.append_u64(answer.value);
  to.append_u32(static_cast<std::uint32_t>(text.size()));
  text.resize(wire::padded(text.size()));
  to.append(std::as_bytes(std::span(text)));
}

setup read_setup(reader arguments, setup local) {
  for_each_setting(local, [&arguments]<class T>(T& setting) { setting = T(arguments.u32()); });
  if (const std::uint32_t tos = arguments.u32(); tos < no_tos)
    local.transport.connection.tos = static_cast<std::uint8_t>(tos);
  if (!arguments.ok() || !operation_of(static_cast<std::uint32_t>(local.load.op)) ||
      local.threads.threads == 0 || local.threads.threads > max_threads)
    throw std::runtime_error("the request for a contender is malformed");
  local.load.validate(local.transport.connection.max_payload);
  local.address.port = 0;
  return local;
}

controller::controller(const url& server, const cli::transport_flags& transport)
    : address_(server), context_(transport.context), engine_(context_),
      client_(engine_, server, {.transport = transport.connection, .reconnect_attempts = 0}),
      server_host_(ask(start(directive::begin)).text) {}

url controller::open(const setup& server) {
  message call = start(directive::open);
  for_each_setting(server, [&call](auto setting) { call.append_u32(std::uint32_t(setting)); });
  const auto& tos = server.transport.connection.tos;
  call.append_u32(tos ? *tos : no_tos);
  url found = address_;
  found.port = static_cast<std::uint16_t>(ask(std::move(call)).value);
  if (server.kind != contender::library && server.kind != contender::bare_verbs)
    found.scheme = scheme::tcp;
  return found;
}

std::chrono::nanoseconds controller::server_cpu_time() {
  return std::chrono::nanoseconds(ask(start(directive::cpu_time)).value);
}

message controller::start(directive what) {
  return client_.start_call(control_program, control_version, static_cast<std::uint32_t>(what));
}

control_answer controller::ask(message call) {
  const reply answer = call_and_wait(engine_, client_, std::move(call));
  reader results = answer.results();
  control_answer found{.failed = results.u32() != 0, .value = results.u64()};
  found.text.resize(std::min<std::size_t>(results.u32(), max_answer_text));
  results.copy(std::as_writable_bytes(std::span(found.text)));
  found.text = cli::printable(found.text);
  if (!results.ok() || found.failed)
    throw std::runtime_error(fmt::format("{}: {}", address_.to_string(),
                                         results.ok() ? found.text : "its answer is malformed"));
  return found;
}

} // namespace rpcrdma::bench
