#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# NFSv4.2 through the gateway: callbacks in both directions, nconnect, extended attributes, and a
# `secure` export.
source "$(dirname "$0")/../gateway.sh"
start_knfsd
# No delegation is granted during lockd's grace period.
echo Y >/proc/fs/lockd/nlm_end_grace

holds_delegation() { [[ $(</proc/locks) == *DELEG* ]]; }

# A write on the server's side blocks until the client has given its delegation back. Without the
# callback that takes the lease time, 10 s, and the client sends no DELEGRETURN before it.
recall() {
  local file=recalled-$EPOCHSECONDS-$RANDOM
  echo old >"/export/$file"
  exec 3<"/mnt/$file"
  holds_delegation || fail "the server granted no delegation"
  timeout 5 tee -a "/export/$file" <<<new
  if holds_delegation; then fail "the delegation is still held"; fi
  prints 'DELEGRETURN: [1-9]' grep DELEGRETURN /proc/self/mountstats
  [[ $(<"/mnt/$file") == $'old\nnew' ]]
}

callbacks_answered() {
  counted gateway gateway_callbacks
  counter_is calls_failed 0
  counter_is gateway_failures 0
}

large_attribute() {
  local value
  value=$(head -c 45000 /dev/urandom | base64 -w0)
  : >/mnt/written
  setfattr -n user.large -v "\"$value\"" /mnt/written
  [[ $(getfattr --absolute-names --only-values -n user.large /export/written) == "$value" ]]
  # The client keeps an attribute that it has set, so it reads one that it has not.
  : >/export/cold
  setfattr -n user.large -v "\"$value\"" /export/cold
  [[ $(getfattr --absolute-names --only-values -n user.large /mnt/cold) == "$value" ]]
  rm /mnt/written /mnt/cold
}

start_gateway siw --threads 2
mount_gateway "$SIW_ADDR" rdma 4.2 nconnect=4
check "nconnect=4: a large file" large_file
if ((FULL)); then exercise_mount /mnt /export nconnect=4; fi
check "RDMA client: a delegation is recalled" recall
if [[ $KERNEL == 6.1 ]]; then
  skip "a 60,000-byte extended attribute" "tmpfs has no user attributes before Linux 6.6"
else
  CHECK_LIMIT=15 check "a 60,000-byte extended attribute" large_attribute
fi
end_gateway
check "RDMA client: it answered the callback" callbacks_answered
if [[ $KERNEL == 6.1 && $(grep -c 'xprt:' "$WORK/mountstats") == 1 ]]; then
  skip "nconnect=4: four connections" "this client made one transport: it ignores nconnect on RDMA"
else
  check "nconnect=4: four connections" counter_is connections_opened 4
fi

start_reverse_gateway rxe
mount_gateway 127.0.0.1 tcp 4.2
check "TCP client: a large file" large_file
check "TCP client: a delegation is recalled" recall
end_gateway
check "TCP client: it answered the callback" callbacks_answered
check "TCP client: the data went by chunks" went_by_chunks $((1 << 20))

if ((FULL)); then
  exportfs -o rw,secure,no_root_squash,no_subtree_check,fsid=0 '*:/export'
  start_gateway rxe
  check "a secure export refuses an ordinary port" exits 32 mount_gateway "$RXE_ADDR" rdma 4.2
  stop_server gateway
  start_gateway rxe --reserved-port
  check "it takes --reserved-port" mount_gateway "$RXE_ADDR" rdma 4.2
  end_gateway
  exportfs -o rw,insecure,no_root_squash,no_subtree_check,fsid=0 '*:/export'
fi
