// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Signals that end a program's work on a server, and still let it clean up there.

namespace nfs3 {

/// Makes SIGINT, SIGTERM and SIGHUP end the next `session::wait` with an exception.
void catch_interruptions();
/// Any thread may call this.
void throw_if_interrupted();
/// From now on it takes two signals. For work that is better finished than given up.
void outlast_one_interruption();
/// From now on it takes a new signal. For cleaning up after one.
void forget_interruptions();

} // namespace nfs3
