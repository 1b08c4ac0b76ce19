#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The gateway is killed under a verifying fio, and started again. Then the server goes away.
source "$(dirname "$0")/../gateway.sh"
start_knfsd

survives_a_kill() {
  local file=/export/killed-$1-$2 fio
  fio --name=restart --filename="/mnt/${file##*/}" --size=4M --bsrange=513-100001 --bs_unaligned \
    --rw=write --ioengine=libaio --iodepth=8 --direct=1 --thread --fallocate=none --create_on_open=1 \
    --rate=,4m --verify=crc32c --verify_state_save=0 --clocksource=clock_gettime --disk_util=0 &
  fio=$!
  until [[ -s $file ]]; do pause 0.02; done
  stop_server gateway KILL
  start_gateway "$1"
  wait "$fio"
}

cells=(rxe:3)
if ((FULL)); then cells=({rxe,siw}:{3,4.2}); fi
for cell in "${cells[@]}"; do
  device=${cell%:*} version=${cell#*:}
  start_gateway "$device"
  mount_gateway "$(address_of "$device")" rdma "$version"
  check "$device, v$version: fio ends with no error" survives_a_kill "$device" "$version"
  end_gateway
  check "$device, v$version: the second gateway took the rest of the writes" counted gateway read_chunks
done

# The client reconnects as soon as it is disconnected, for as long as the server is down.
outlives_the_server() {
  local reader attempts start=$SECONDS
  stop_knfsd
  stat -f /mnt &
  reader=$!
  wait_for_line gateway 'cannot reach'
  pause 2
  start_knfsd
  wait "$reader"
  end_gateway
  attempts=$(counter gateway gateway_unreachable)
  ((attempts <= 2 * (SECONDS - start) + 3)) || fail "the client came back $attempts times"
}

if ((FULL)); then
  start_gateway rxe
  mount_gateway "$RXE_ADDR" rdma 3
  check "a mount outlives the server's restart, and does not spin" outlives_the_server
fi
