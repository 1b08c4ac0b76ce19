# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# `rpcrdma-bench nfs` compares RDMA and TCP on the kernel's server.
source "$(dirname "$0")/../bench-nfs.sh"

# What the server has counted, as a JSON object with keys such as "v3 read".
server_counts() {
  nfsstat --server --list | jq -Rn '[inputs | capture("nfs (?<version>v.) (server|servop) +(?<name>\\w+): +(?<count>\\d+)")
    | {"\(.version) \(.name)": (.count | tonumber)}] | add // {}'
}

# counted_alike COMMAND...: the totals in its results are what nfsstat has counted meanwhile.
counted_alike() {
  local before
  before=$(server_counts)
  "$@"
  holds "$before as \$before | $(server_counts) as \$after | .settings.nfs[:1] as \$version | .totals as \$totals
    | all(\"null\", \"getattr\", \"read\", \"write\", \"commit\"; \"v\(\$version) \(.)\" as \$key | . as \$name
      | ([\$totals[][\$name]] | add) as \$sent | \$sent > 0 and \$sent == \$after[\$key] - (\$before[\$key] // 0))"
}

no_state_is_left() { ! grep -s rpcrdma-bench /proc/fs/nfsd/clients/*/info /dev/null | grep . || fail "the server still has our client"; }

slots_bound_the_depth() {
  "${bench[@]}" "tcp://$RXE_ADDR/" --nfs-version 4.1 --op getattr --depth 2,500 --credits 512 --json "${briefly[@]}" >"$WORK/results"
  holds '.workloads | (.[0].notes == []) and (.[1].notes[0] | test("session slots bound the depth"))'
}

interrupted() {
  start_process bench "${bench[@]}" "rdma://$RXE_ADDR/" --nfs-version 4.1 --op write --size 64k --depth 4 --file-size 1MiB --seconds 60
  wait_for_line bench '\[1/1\]'
  pause 0.5
  stop_server bench INT
  wait_for_line bench interrupted
  nothing_is_left
  no_state_is_left
}

# The server is left with only NFSv4, as far as a client can tell: MOUNT is not on this port.
finds_version_4() {
  "${bench[@]}" "tcp://$RXE_ADDR/" --mount-port 2049 --op getattr --depth 1 --json "${briefly[@]}" >"$WORK/results"
  holds '.settings.nfs == "4.1"'
}

# refused REGEX COMMAND...
refused() { prints "$1" exits 1 "${@:2}"; }

start_knfsd
# These two open no file, so they run while the grace period lasts.
check "it says when the session's slots bound the depth" slots_bound_the_depth
check "with no MOUNT service it takes NFSv4.1" finds_version_4
compares_all counted_alike
check "NFSv4.1 leaves no state on the server" no_state_is_left

if ((FULL)); then
  check "Ctrl-C leaves neither files nor state" interrupted

  chmod a+rwx "$WORK"
  chmod a+rw /dev/infiniband/*
  as_root=("${bench[@]}")
  bench=(prlimit --memlock=8388608 setpriv --reuid 65534 --regid 65534 --clear-groups "${as_root[@]}")
  for version in 3 4.1; do
    check "v$version as a user with 8 MiB locked" compares "$RXE_ADDR" $version --size 1MiB --file-size 8MiB
  done

  exportfs -o ro,secure,no_root_squash,no_subtree_check,fsid=0 '*:/export'
  at_end=reopen_export
  reopen_export() { exportfs -o rw,insecure,no_root_squash,no_subtree_check,fsid=0 '*:/export'; }
  head -c 100000 /dev/urandom >/export/existing
  check "a user is told of reserved ports" refused 'NFS4ERR_PERM .*insecure' "${bench[@]}" "tcp://$RXE_ADDR/" --nfs-version 4.1
  for version in 3 4.1; do
    check "v$version: a read-only export is named" refused "ERR_ROFS" "${as_root[@]}" "tcp://$RXE_ADDR/export" --nfs-version $version
    check "v$version: --file reads from it" "${as_root[@]}" {rdma,tcp}"://$RXE_ADDR/export" --nfs-version $version --file existing --op read --depth 2 "${briefly[@]}"
  done
  rm /export/existing
fi
