# SPDX-License-Identifier: BSD-3-Clause
# lab: full guest=network timeout=400
# Clients that vanish and clients that are only idle, with the default settings, on each fabric.
source "$(dirname "$0")/../network.sh"

# The client renews its lease every few seconds, so only a shorter time-out has it probed. A write
# on the server's side blocks until a callback has got the delegation back, or for the lease's 10 s.
start_session() {
  start_knfsd
  echo Y >/proc/fs/lockd/nlm_end_grace
  start_server gateway "$BIN/rpcrdma" gateway --listen rdma://203.0.113.11:20050 \
    --to tcp://127.0.0.1 --allow 203.0.113.0/24 --stats --peer-timeout 3
  mount_nfs 203.0.113.11:/ /mnt vers=4.1,proto=rdma,port=20050
}

is_called_back() {
  echo old >/export/recalled
  exec 3</mnt/recalled
  [[ $(</proc/locks) == *DELEG* ]] || fail "the server granted no delegation"
  timeout 5 tee -a /export/recalled <<<new
  exec 3<&-
  unmount /mnt
  stop_server gateway
  counted gateway gateway_callbacks
  [[ $(counter gateway calls_failed) == 0 && $(counter gateway connections_opened) == 1 ]]
}

# takes_probes SERVER_URL CLIENT_URL: an end on a device probes after a second of quiet.
takes_probes() {
  serve probing "$1" --peer-timeout 3
  start_client probed "$2" --peer-timeout 3
  pause 8
  is_answered probed 1
  never_logged probed closed
  stop_server probed KILL
  stop_server probing
}

add_wire 1 rxe
add_wire 2 siw

# The three servers wait side by side, so each has what is left of the same 3 minutes.
start_session
gather on-rxe rdma 1 20156
gather on-siw rdma 2 20157
gather on-iwarp iwarp 2 20158
cut_off 1
cut_off 2
end=$((SECONDS + 180)) CHECK_LIMIT=240
check "iwarp:// answers the empty Reads of a server on siw" \
  takes_probes "rdma://$SIW_ADDR:20159" "iwarp://$SIW_ADDR:20159"
check "iwarp:// takes the empty Writes of a client on siw" \
  takes_probes "iwarp://$SIW_ADDR:20160" "rdma://$SIW_ADDR:20160"
check "rxe: by default, a client that is cut off is freed in 3 minutes, and idle ones stay" \
  only_the_lost_are_freed on-rxe 1 $((end - SECONDS))
check "siw: the same" only_the_lost_are_freed on-siw 2 $((end - SECONDS))
check "iwarp://: the same" only_the_lost_are_freed on-iwarp 2 $((end - SECONDS))
check "an NFSv4.1 mount that was idle all that time is called back" is_called_back
