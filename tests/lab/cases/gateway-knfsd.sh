#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The kernel client on RDMA reaches the kernel server's TCP port through the gateway.
source "$(dirname "$0")/../gateway.sh"
start_knfsd

if ((FULL)); then
  gateway_matrix knfsd {rxe,siw}:{3,4.0,4.1,4.2}
else
  gateway_matrix knfsd rxe:3
fi
