/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/** @file
 * The attribute that the other headers put on exported functions and classes.
 */

/** Marks what the shared libraries export. Everything else is hidden. */
#define RPCRDMA_API __attribute__((visibility("default")))
