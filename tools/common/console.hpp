// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/rpcrdma.hpp>

#include <span>
#include <string>
#include <string_view>

namespace rpcrdma::cli {

/// Escapes control characters and bytes that are not UTF-8, so that a peer's text stays text.
std::string printable(std::string_view text);
/// Writes "program: line" to standard error, as `printable`. Any thread.
void say(std::string_view line);
/// Flushes standard output. Throws if some of it could not be written.
void flush_output();
/// Writes "listening on URL" to standard output, and flushes it.
void announce(const url& address);
/// Writes every counter to standard error, one "name value" a line: what --stats prints at exit.
void print_counters(std::span<const counter> counters);

} // namespace rpcrdma::cli
