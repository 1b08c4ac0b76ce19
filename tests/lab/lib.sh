# SPDX-License-Identifier: BSD-3-Clause
#
# What a lab case sources. A case is tests/lab/cases/NAME.sh, run by `tests/lab/run NAME`:
#
#   # lab: timeout=60                                  (seconds; the default is 120, or 1800 in --full)
#   source "$(dirname "$0")/../lib.sh"
#   start_server server "${NFS3_SERVER[@]}" --export "$WORK" --listen "rdma://$RXE_ADDR" --stats
#   check "mounts on rxe" mount_nfs "$RXE_ADDR:$WORK" /mnt vers=3,proto=rdma,port=20049,...
#   exercise_mount /mnt "$WORK"
#   unmount /mnt
#   stop_server server
#   check "READ used Write chunks" counted server write_chunks
#
# The "# lab:" line also takes `guest=NAME` and `full`. Cases share one guest, in which the kernel
# server holds ports 2049 and 20049 from start_knfsd to the end of the case. A case that leaves
# more behind (Ganesha, Kerberos, a deleted device) names a guest: it shares that one only with
# cases that give the same name. `full` keeps a case out of every run but --full.
#
# A case runs under `set -euo pipefail`: a failure outside `check` ends it, and counts as one.
#
# Variables
#   $BIN, $TEST_BIN     the programs and the test programs        $FULL   1 under --full, else 0
#   $WORK               an empty folder in memory, for this case  $KERNEL 6.12 or 6.1
#   $RXE_ADDR, $SIW_ADDR, $RXE_ADDR6, $SIW_ADDR6                $CACHE  the caller's ~/.cache
#   ${NFS3_SERVER[@]}   nfs3_server, open to those addresses and 127.0.0.1, and to their root
#
# Checks
#   check NAME COMMAND...       Runs, times and counts a command or function; shows its output if it
#                               fails. A function runs in a subshell and ends at its first failure
#                               (which bash does not do inside `if`, `&&`, `||` or after `!`), so
#                               variables that it sets are lost. It has $CHECK_LIMIT seconds (60):
#                               `CHECK_LIMIT=10 check ...`. check itself always succeeds.
#   skip NAME REASON            Counts a check that cannot run.
#   exits STATUS COMMAND...     Succeeds if the command exits with that status.
#   prints REGEX COMMAND...     Succeeds if the command does, and its output matches.
# Servers (these work inside a check too)
#   start_server NAME COMMAND...  Waits for "listening on", and sets $SERVER_URL and $SERVER_PID.
#                                 Both output streams go to $(log_of NAME).
#   start_process NAME COMMAND... The same for any program, with no waiting. $(pid_of NAME) is its ID.
#   wait_for_line NAME REGEX [SECONDS]  Waits for a line in that log, by default for 20 s.
#   stop_server NAME [SIGNAL]     Waits for its end. Without SIGNAL: TERM, and it must exit with 0.
#   counter NAME|FILE COUNTER     Prints a value from --stats output: of a stopped server, or a file.
#   counted NAME|FILE COUNTER     Succeeds if that value is above zero.
#   start_knfsd, stop_knfsd       The kernel server, on /export. Starting it twice does nothing.
#   start_ganesha [LAUNCHER...], stop_ganesha [SIGNAL]   NFS-Ganesha on /export. It needs a `guest=`.
# Mounts
#   mount_nfs SOURCE DIR OPTIONS  Makes DIR and mounts on it.
#   unmount DIR
#   exercise_mount DIR BACKING_DIR [LABEL]  Five checks: buffered files, O_DIRECT files, a long
#                                 directory, a long symlink, and fio. BACKING_DIR is the same folder
#                                 on the server's side. Each is also a function of (DIR, BACKING_DIR):
#                                 files_buffered, files_direct, long_directory, long_symlink, fio_verify.
#
# Mounts and servers that are left at the end are removed, and then the function that $at_end names
# runs. The CPU is emulated, and starting a process costs tens of milliseconds: prefer the
# shell's builtins.

set -euo pipefail
: "${LAB_STATE:?run this by tests/lab/run}"
LAB=${BASH_SOURCE[0]%/*}
# shellcheck disable=SC2034 # This is for the case.
NFS3_SERVER=("$BIN/nfs3_server" --no-root-squash --allow "127.0.0.1,$RXE_ADDR,$SIW_ADDR,$RXE_ADDR6,$SIW_ADDR6")

# Checks

record() { echo "$1" >>"$LAB_STATE/../results"; }

# A pause that starts no process: nothing ever writes to this pipe.
exec {lab_silence}<>"$LAB_STATE/../silence"
pause() { read -rt "$1" -u "$lab_silence" || true; }

# Kills a process and all that it started.
kill_tree() {
  local children=() child
  kill -STOP "$1" 2>/dev/null || return 0
  read -ra children <"/proc/$1/task/$1/children" || true
  for child in "${children[@]}"; do kill_tree "$child"; done
  kill -KILL "$1" 2>/dev/null || true
}

check() {
  local name=$1 limit=${CHECK_LIMIT:-60} start=${EPOCHREALTIME/./} worker watchdog status=0 tenths
  local output=$LAB_STATE/output.$BASHPID
  shift
  (
    set -eE
    trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR
    "$@"
  ) >"$output" 2>&1 &
  worker=$!
  (
    pause "$limit"
    echo "no answer in $limit s" >>"$output"
    kill_tree "$worker"
  ) &
  watchdog=$!
  wait "$worker" 2>/dev/null || status=$?
  kill -KILL "$watchdog" 2>/dev/null || true
  wait "$watchdog" 2>/dev/null || true

  tenths=$(((${EPOCHREALTIME/./} - start) / 100000))
  if ((status == 0)); then
    record passed
    printf '  ok    %s (%d.%d s)\n' "$name" $((tenths / 10)) $((tenths % 10))
  else
    record failed
    : >"$LAB_STATE/failed"
    printf '  FAIL  %s (%d.%d s)\n' "$name" $((tenths / 10)) $((tenths % 10))
    show_end_of "$output"
  fi
}

skip() {
  record skipped
  printf '  skip  %s: %s\n' "$1" "${2:-cannot run here}"
}

show_end_of() { tail -n 60 "$1" | sed 's/^/        /'; }

fail() {
  echo "$*" >&2
  return 1
}

exits() {
  local wanted=$1 status=0
  shift
  "$@" || status=$?
  ((status == wanted)) || fail "exit status $status, not $wanted: $*"
}

prints() {
  local pattern=$1 text status=0
  shift
  text=$("$@" 2>&1) || status=$?
  echo "$text"
  ((status == 0)) || return "$status"
  [[ $text =~ $pattern ]] || fail "the output does not match: $pattern"
}

# Servers. Their state is in files, so that a check's subshell can start and stop them.

log_of() { echo "$LAB_STATE/$1.log"; }
pid_of() { printf %s "$(<"$LAB_STATE/$1.pid")"; }

start_process() {
  local state=$LAB_STATE/$1
  shift
  : >"$state.log"
  : >"$state.pid"
  : >"$state.status"
  (
    trap - ERR
    status=0
    # A shell starts background commands with SIGINT ignored, and a subshell can undo that.
    (
      trap - INT
      echo "$BASHPID" >"$state.pid"
      exec "$@"
    ) || status=$?
    echo "$status" >"$state.status"
  ) >>"$state.log" 2>&1 &
}

start_server() {
  start_process "$@"
  wait_for_line "$1" 'listening on ([^[:space:]]+)' || return
  # shellcheck disable=SC2034 # These two are for the case.
  SERVER_URL=${BASH_REMATCH[1]} SERVER_PID=$(pid_of "$1")
}

wait_for_line() {
  local state=$LAB_STATE/$1 deadline=$((SECONDS + ${3:-20})) ended=0 line
  while ((!ended)); do
    if [[ -s $state.status ]] || ((SECONDS >= deadline)); then ended=1; fi
    while IFS= read -r line; do
      if [[ $line =~ $2 ]]; then return 0; fi
    done <"$state.log"
    pause 0.05
  done
  show_end_of "$state.log" >&2
  fail "$1 did not print: $2"
}

stop_server() {
  local state=$LAB_STATE/$1 deadline=$((SECONDS + 15)) pid status
  read -r pid <"$state.pid" || return
  [[ -s $state.status ]] || kill "-${2:-TERM}" "$pid" || true
  until [[ -s $state.status ]]; do
    if ((SECONDS >= deadline)); then
      kill_tree "$pid"
      fail "$1 did not stop" || return
    fi
    pause 0.05
  done
  read -r status <"$state.status"
  (($# > 1 || status == 0)) || fail "$1 exited with status $status"
}

counter() {
  local file=$LAB_STATE/$1.log name value
  [[ -f $file ]] || file=$1
  while read -r name value; do
    if [[ $name == "$2" ]]; then
      echo "$value"
      return 0
    fi
  done <"$file"
  fail "$1 has no counter $2"
}

counted() {
  local value
  value=$(counter "$1" "$2") || return
  ((value > 0)) || fail "$2 is $value"
}

start_knfsd() {
  [[ ! -s $LAB_STATE/knfsd ]] || return 0
  echo running >"$LAB_STATE/knfsd"
  "$LAB/start-knfsd"
}

stop_knfsd() {
  [[ -s $LAB_STATE/knfsd ]] || return 0
  : >"$LAB_STATE/knfsd"
  "$LAB/start-knfsd" --stop
}

start_ganesha() {
  stop_ganesha TERM
  "$LAB/start-ganesha" "$@"
}

stop_ganesha() { "$LAB/start-ganesha" --stop "$@"; }

# Mounts

mount_nfs() {
  [[ -d /sys/module/rpcrdma && -d /sys/module/nfsv4 ]] || modprobe -a rpcrdma nfsv3 nfsv4
  [[ -d $2 ]] || mkdir -p "$2"
  mount.nfs "$1" "$2" -o "retry=0,$3"
}

unmount() { umount -i "$1"; }

source "$LAB/exercise.sh"

end_case() {
  local status=$? file pid target type
  set +e
  while read -r _ target type _; do
    if [[ $type == nfs || $type == nfs4 ]]; then
      timeout -s KILL 10 umount -icf "$target" || umount -icl "$target"
    fi
  done <<<"$(</proc/mounts)"
  for file in "$LAB_STATE"/*.pid; do
    if [[ -f $file && ! -s ${file%.pid}.status ]] && read -r pid <"$file"; then kill_tree "$pid"; fi
  done
  stop_knfsd
  if [[ -f $LAB_STATE/failed ]] || ((status != 0)); then
    for file in "$LAB_STATE"/*.log; do
      [[ -s $file ]] && echo "      ${file##*/}:" && show_end_of "$file"
    done
  fi
  "${at_end:-true}"
  exit "$status"
}
trap end_case EXIT
trap 'exit 124' TERM
