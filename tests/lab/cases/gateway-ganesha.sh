#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The kernel client on RDMA reaches NFS-Ganesha through the gateway.
# lab: guest=ganesha
source "$(dirname "$0")/../gateway.sh"
# shellcheck disable=SC2119 # It runs with no launcher.
start_ganesha

if ((FULL)); then
  gateway_matrix Ganesha {rxe,siw}:{3,4.0,4.1,4.2}
else
  start_gateway siw
  mount_gateway "$SIW_ADDR" rdma 3
  check "Ganesha, siw, v3: a large file" large_file
  end_gateway
  check "the data went by chunks" went_by_chunks $((1 << 20))
fi
