/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* Marks what the shared libraries export. Everything else is hidden. */
#define RPCRDMA_API __attribute__((visibility("default")))
