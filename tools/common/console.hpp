// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the programs write to standard output and standard error.

#include <rpcrdma/rpcrdma.hpp>

#include <span>
#include <string>
#include <string_view>

namespace rpcrdma::cli {

/// Escapes control characters and bytes that are not UTF-8, so that a peer's text stays text.
std::string printable(std::string_view text);

/// A server calls this first. From then on the functions below never wait for a reader and never
/// fail: lines that cannot be written are dropped and counted. A server prints in no other way.
void start_background_output();
/// At exit: reports suppressed lines, and gives the queued ones a second to be written.
void finish_background_output();

/// Writes "program: line" to standard error, as `printable`. Where the line names one of the
/// library's options, it adds the flag that sets it. Any thread.
void say(std::string_view line);
/// `say` for a line that a peer can cause at will. After a burst of 100 it lets one line a second
/// pass, and says how many it has suppressed.
void say_limited(std::string_view line);
/// Says "peer: refused: why". Refusals have a limit of their own, so that a host which is not even
/// admitted cannot crowd out the lines about those that are.
void say_refused(const endpoint& peer, std::string_view why);

/// Flushes standard output. Throws if some of it could not be written.
void flush_output();
/// Writes a line to standard output at once, as `printable`.
void print_line(std::string_view line);
/// Prints the line "listening on URL".
void announce(const url& address);

/// `log_lines_dropped`: the lines that were suppressed, or could not be written.
[[nodiscard]] counter dropped_lines();
/// Writes every counter, and `dropped_lines`, to standard error, one "name value" a line: what
/// --stats prints at exit.
void print_counters(std::span<const counter> counters);

} // namespace rpcrdma::cli
