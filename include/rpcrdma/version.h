/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCRDMA_VERSION_H
#define RPCRDMA_VERSION_H

/** @file
 * The version of the headers, and that of the loaded library. C and C++ both use this header.
 */

#include <rpcrdma/export.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*): this is C. */

/* The build reads the project's version from these three lines. */

/** The first part of the version. It is also the number in the libraries' SONAMEs. */
#define RPCRDMA_VERSION_MAJOR 0
/** The second part of the version. It rises with each release that adds to the API. */
#define RPCRDMA_VERSION_MINOR 2
/** The third part of the version. It rises with a release that only repairs faults. */
#define RPCRDMA_VERSION_PATCH 0

/** Makes one number of a version's parts, so that a later release has a greater number. */
#define RPCRDMA_MAKE_VERSION(major, minor, patch) (((major) * 1000000) + ((minor) * 1000) + (patch))

/** The version of the headers that a program is compiled with. It works in the preprocessor:
 * `#if RPCRDMA_VERSION >= RPCRDMA_MAKE_VERSION(0, 2, 0)`. Release 0.1 does not define it. */
#define RPCRDMA_VERSION                                                                            \
  RPCRDMA_MAKE_VERSION(RPCRDMA_VERSION_MAJOR, RPCRDMA_VERSION_MINOR, RPCRDMA_VERSION_PATCH)

/** Returns the version of the library that is loaded, as text for a log, such as "0.2.0". The text
 * is never freed. Any thread may call this. */
RPCRDMA_API const char* rpcrdma_version(void);

/** Returns the version of the library that is loaded, to compare with `RPCRDMA_MAKE_VERSION`. In a
 * C program it can differ from `RPCRDMA_VERSION`, since the library can be upgraded without the
 * program. Any thread may call this. */
RPCRDMA_API int rpcrdma_version_number(void);

/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif
