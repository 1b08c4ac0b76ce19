# SPDX-License-Identifier: BSD-3-Clause
# lab: guest=doctor timeout=200
# rpcrdma doctor, and the library's own errors, on a system that is broken for real. Where doctor's
# fix can run here, it is run, and has to cure the fault.
source "$(dirname "$0")/../lib.sh"

doctor=("$BIN/rpcrdma" doctor)
nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
fails_with() { prints "$1" exits 1 "${@:2}"; }
listen_on() { "$BIN/rpcrdma" gateway --listen "$1" --to tcp://127.0.0.1 --allow 127.0.0.1; }
ping_rxe() { "$BIN/rpcrdma" ping -c 1 "$RXE_ADDR"; }

# cures REGEX: doctor has a finding that matches. Runs its fix.
cures() {
  local text status=0
  text=$("${doctor[@]}") || status=$?
  echo "$text"
  ((status == 1))
  [[ $text =~ FAIL[^$'\n']*$1[^$'\n']*$'\n'\ +fix:\ ([^$'\n']+) ]]
  bash -ec "${BASH_REMATCH[1]//sudo /}"
}

healthy() {
  prints "rxe0 port 1 moves data in mode window.*rxe0 port 1 moves data in mode region, which auto picks.*\
siw0 port 1 has no mode window.*siw0 port 1 moves data in mode region.*all is well" "$@"
}

# self_test DEVICE ADDRESS [FLAG...]: it passes for an ordinary user with 8 MiB of locked memory.
self_test() {
  local window="ok +dead keys +window, remote.*ok +dead keys +window, local"
  [[ $1 == rxe ]] || window="skipped +mode +window: siw0 has no"
  prints "locked_memory_limit +8192 KiB.*cap_ipc_lock +no.*device +${1}0.*mtu +4096.*rdma_core +[0-9]+\\..*\
provider +lib$1-.*auto picks region on ${1}0: .*$window.*ok +messages +region.*ok +dead keys +region.*all is well" \
    prlimit --memlock=8388608 "${nobody[@]}" "${doctor[@]}" --self-test "${@:2}"
}

changes_nothing() {
  state() { cut -d ' ' -f 1 /proc/modules && ls -l /dev/infiniband && rdma resource show; }
  before=$(state)
  "$@"
  diff <(echo "$before") <(state)
}

missing_node() {
  rm /dev/infiniband/uverbs0
  fails_with "/dev/infiniband/uverbs0 is missing" ping_rxe
  cures "/dev/infiniband/uverbs0 is missing"
  ping_rxe
}

wrong_node() {
  rm "/dev/infiniband/$1"
  mknod -m 666 "/dev/infiniband/$1" c 1 3
  fails_with "/dev/infiniband/$1 is not character device" ping_rxe
  fails_with "service ID.*/dev/infiniband/$1 is not character device" listen_on "$RXE_ADDR:21000"
  cures "/dev/infiniband/$1 is not character device"
  ping_rxe
}

closed_by_hand() {
  chmod 600 /dev/infiniband/uverbs1
  fails_with "uverbs1 cannot be opened .Permission denied" "${nobody[@]}" "${doctor[@]}"
  cures "uverbs1 has mode 0600"
  [[ $(stat -c %a /dev/infiniband/uverbs1) == 666 ]]
}

missing_provider() {
  mv /etc/libibverbs.d/rxe.driver "$WORK"
  trap 'mv "$WORK/rxe.driver" /etc/libibverbs.d' EXIT
  fails_with "FAIL +providers +libibverbs has no userspace provider for rxe0" "${doctor[@]}"
  fails_with "no userspace provider for rxe0" ping_rxe
}

unloadable_rdma_ucm() {
  mkdir -p /etc/modprobe.d
  echo "install rdma_ucm /bin/false" >/etc/modprobe.d/lab.conf
  rmmod rdma_ucm
  fails_with "modprobe rdma_ucm" ping_rxe
  cures "rdma_ucm cannot be loaded: line 1 of /etc/modprobe.d/lab.conf"
  ping_rxe
}

unloaded_rdma_ucm() {
  rmmod rdma_ucm
  trap 'modprobe rdma_ucm' EXIT
  changes_nothing fails_with "rdma_ucm is not loaded.*fails is: device" "${doctor[@]}" "$RXE_ADDR"
}

port_down() {
  ip link set roce0 down
  cures "rxe0 port 1 is not active"
}

# The interface has a neighbour for this address, and nobody answers there.
silent_host() {
  ip neighbour replace 198.51.100.9 lladdr 02:00:00:00:00:09 dev iwarp0
  fails_with "no answer for 198.51.100.9.*fails is: connect" "${doctor[@]}" -W 2 198.51.100.9
}

no_stack() {
  rdma link delete rxe0
  rdma link delete siw0
  rmmod rdma_ucm siw rdma_rxe ib_uverbs
  fails_with "no RDMA device.*iwarp://" "${doctor[@]}" "$RXE_ADDR"
  fails_with "no RDMA device.*iwarp://" "${doctor[@]}" --self-test "$RXE_ADDR"
  [[ ! -d /sys/module/ib_uverbs ]]
  cures "no RDMA device"
  prints "moves data.*all is well" "${doctor[@]}"
}

# Without the module that it needs, the kernel refuses this one for its symbols.
refused_module() {
  exits 1 insmod "$(modinfo -n rds_rdma)"
  fails_with "FAIL +kernel log +rds_rdma was refused.*Unknown symbol" "${doctor[@]}"
}

check "a healthy system, which stays as it was" changes_nothing healthy "${doctor[@]}"
check "an ordinary user with 8 MiB of locked memory" healthy prlimit --memlock=8388608 "${nobody[@]}" "${doctor[@]}"
check "64 KiB of locked memory" fails_with "FAIL +locked memory +RLIMIT_MEMLOCK is 64 KiB.* on siw, where CAP_IPC_LOCK" \
  prlimit --memlock=65536 "${doctor[@]}"
check "the self-test on rxe" self_test rxe "rdma://$RXE_ADDR" --max-payload 16k
check "the self-test on siw" self_test siw "$SIW_ADDR" --max-payload 16k

start_server holder "$BIN/rpcrdma" gateway --listen "iwarp://$SIW_ADDR:21001" --to tcp://127.0.0.1 --allow 127.0.0.1
check "under siw, a TCP socket's process is named" fails_with \
  "service ID 0x0000000001065209.*port 21001 in use: a TCP socket holds it.*process $SERVER_PID " listen_on "$SIW_ADDR:21001"
stop_server holder

start_knfsd
check "every step on rxe" prints "ok +device +rxe0.*ok +NULL call +success" "${doctor[@]}" "$RXE_ADDR"
check "the kernel's nfsd holds its RDMA port" fails_with \
  "RDMA_PS_TCP, service ID 0x0000000001064e51.*port 20049 in use.*wildcard.*the kernel's nfsd" listen_on "$RXE_ADDR"
check "and its TCP port" fails_with "port 2049 in use.*TCP port too: the kernel's nfsd" listen_on "$SIW_ADDR:2049"
check "a missing node" missing_node
check "a node with the wrong number" wrong_node rdma_cm
check "a node with the wrong mode" closed_by_hand
check "a missing provider" missing_provider
check "rdma_ucm cannot be loaded" unloadable_rdma_ucm
check "doctor does not load rdma_ucm" unloaded_rdma_ucm
if ((FULL)); then
  check "the whole self-test on rxe, beside nfsd" changes_nothing self_test rxe "[$RXE_ADDR6]"
  check "the whole self-test on siw, on a given port" self_test siw "rdma://[$SIW_ADDR6]:21002"
  check "the self-test on a taken port" fails_with "FAIL +address .*port 20049 in use" \
    "${doctor[@]}" --self-test "$RXE_ADDR:20049"
  check "the self-test on another host's address" fails_with "FAIL +address .*not an address of this machine" \
    "${doctor[@]}" --self-test 203.0.113.1
  check "the self-test on an address with no device" fails_with "FAIL +address .*no RDMA device.*1 finding" \
    "${doctor[@]}" --self-test 127.0.0.1
  check "a verbs node with the wrong number" wrong_node uverbs0
  check "every step on siw, by IPv6" prints "ok +device +siw0.*ok +NULL call" "${doctor[@]}" "[$SIW_ADDR6]"
  check "a closed port fails at connect" fails_with "nothing listens.*fails is: connect" "${doctor[@]}" "$RXE_ADDR:21000"
  check "no route" fails_with "fails is: route" "${doctor[@]}" 203.0.113.1
  check "no device on the route" fails_with "fails is: device" "${doctor[@]}" 127.0.0.1
  CHECK_LIMIT=15 check "siw's handshake with a silent host ends in time" silent_host
  check "a port that is down" port_down
  stop_knfsd
  check "no device, and no module loaded" no_stack
fi
check "a refusal in the kernel's log" refused_module
