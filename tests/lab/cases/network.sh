# SPDX-License-Identifier: BSD-3-Clause
# What a real network does to rdma://, on rxe. The other network cases run under --full.
source "$(dirname "$0")/../network.sh"

link_local() {
  [[ $(ip -6 address show dev roce0 scope link) =~ fe80::[0-9a-f:]+ ]]
  local url="rdma://[${BASH_REMATCH[0]}%roce0]:20150"
  serve scoped "$url"
  prints 'answer +success' "$BIN/rpcrdma" ping "$url" --count 1
  stop_server scoped
}

vanished_client() {
  gather quick rdma 1 20151 --peer-timeout 6
  cut_off 1
  only_the_lost_are_freed quick 1 20
}

capability_lifts_limit() {
  crowd_limited_server "rdma://$RXE_ADDR:20152"
  wait_for_line crowd '^connection 64 '
  is_answered crowd 64
  (($(pinned_kib) > 16 * 1024)) || fail "only $(pinned_kib) KiB are pinned"
  stop_server crowd KILL
  stop_server limited
}

# The server is stopped, so only the port's event can end the call before its deadline of 60 s.
port_goes_down() {
  serve stopped rdma://203.0.113.11:20153
  start_client unplugged "$SERVER_URL"
  kill -STOP "$SERVER_PID"
  make_calls unplugged
  wait_for_line unplugged '^calls made'
  unplug 1
  wait_for_line unplugged '^call failed: .*far1_dev reported PORT_ERR: the port has gone down'
  kill -CONT "$SERVER_PID"
  plug_in 1
  wait_for_line unplugged '^connection 2 '
  is_answered unplugged 1
}

add_wire 1 rxe
check "a link-local IPv6 listener serves" link_local
check "a client that is cut off is freed, and idle ones stay" vanished_client
check "CAP_IPC_LOCK lifts a limit of 8 MiB" capability_lifts_limit
check "a port that goes down fails its calls, and the client comes back" port_goes_down
