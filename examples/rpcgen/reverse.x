/* SPDX-License-Identifier: BSD-3-Clause */

/* A service that returns the bytes that it is given, last first. */

const REVERSE_MAX = 1048576;

typedef opaque blob<REVERSE_MAX>;

program REVERSE_PROGRAM {
  version REVERSE_V1 {
    blob REVERSE(blob) = 1;
  } = 1;
} = 0x20004952;
