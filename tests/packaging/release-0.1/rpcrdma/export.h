/* SPDX-License-Identifier: BSD-3-Clause */
/* This header as release 0.1 had it, without its comments. It never changes. */
#pragma once
#define RPCRDMA_API __attribute__((visibility("default")))
