#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The kernel client on TCP reaches the kernel server's RDMA port through the gateway.
source "$(dirname "$0")/../gateway.sh"
start_knfsd

cells=(siw:3)
if ((FULL)); then cells=({rxe,siw}:{3,4.2}); fi
for cell in "${cells[@]}"; do
  label="TCP to ${cell%:*}, v${cell#*:}"
  start_reverse_gateway "${cell%:*}"
  mount_gateway 127.0.0.1 tcp "${cell#*:}"
  if ((FULL)); then
    exercise_gateway "$label"
  else
    check "$label: a large file" large_file
    end_gateway
    check "$label: the data went by chunks" went_by_chunks $((1 << 20))
  fi
done
