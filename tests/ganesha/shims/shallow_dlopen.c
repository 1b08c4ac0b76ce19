/* SPDX-License-Identifier: BSD-3-Clause */

/* Ganesha loads its file system modules with RTLD_DEEPBIND, which AddressSanitizer refuses.
 * Preloaded ahead of the sanitizer, this takes that flag out. */
#define _GNU_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */
#include <dlfcn.h>
#include <stddef.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void* dlopen(const char* path, int flags) {
  void* (*next)(const char*, int) = NULL;
  *(void**)&next = dlsym(RTLD_NEXT, "dlopen");
  return next(path, flags & ~RTLD_DEEPBIND);
}
