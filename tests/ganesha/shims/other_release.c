/* SPDX-License-Identifier: BSD-3-Clause */

/* Stands for a Ganesha and a libntirpc of a release that the module does not know. Its structures
 * are at addresses that cannot be read. */
#include <stdarg.h>
#include <stdio.h>

/* NOLINTBEGIN(readability-identifier-naming,performance-no-int-to-ptr,misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

_Bool svc_init(void* parameters) { return 1; }
void* svc_vc_ncreatef(int socket, unsigned send, unsigned receive, unsigned flags) {
  return (void*)8;
}
int svc_shutdown(unsigned long flags) { return 0; }
void nfs_init_wait(void) {}

__attribute__((format(printf, 6, 7))) void DisplayLogComponentLevel(int component, const char* file,
                                                                    int line, const char* function,
                                                                    int level, const char* format,
                                                                    ...) {
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  putchar('\n');
}
/* NOLINTEND(readability-identifier-naming,performance-no-int-to-ptr,misc-unused-parameters) */
