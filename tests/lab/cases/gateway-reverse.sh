#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The kernel client on TCP reaches the kernel server's RDMA port through the gateway.
# lab: full
source "$(dirname "$0")/../gateway.sh"
start_knfsd

for device in rxe siw; do
  for version in 3 4.2; do
    start_reverse_gateway "$device"
    options=
    if [[ $version == 3 ]]; then options=mountaddr=$(address_of "$device"); fi
    mount_gateway 127.0.0.1 tcp "$version" "$options"
    exercise_gateway "TCP to $device, v$version"
  done
done
