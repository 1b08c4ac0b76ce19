/* SPDX-License-Identifier: BSD-3-Clause */

/* Starts and stops as Ganesha does, on other_release.c. */
#include <stddef.h>

_Bool svc_init(void* parameters);
void* svc_vc_ncreatef(int socket, unsigned send, unsigned receive, unsigned flags);
int svc_shutdown(unsigned long flags);

int main(void) { return !svc_init(NULL) || svc_vc_ncreatef(3, 0, 0, 0) == NULL || svc_shutdown(0); }
