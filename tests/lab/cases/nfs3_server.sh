# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=240
#
# The kernel's client mounts nfs3_server.
source "$(dirname "$0")/../lib.sh"

export_dir=$WORK/export
mkdir "$export_dir"
CHECK_LIMIT=$((FULL ? 120 : 30))

# serve URL [FLAG...]
serve() { start_server server "${NFS3_SERVER[@]}" --export "$export_dir" --stats --listen "$@"; }

# mount_ours HOST [6]
mount_ours() {
  mount_nfs "$1:$export_dir" /mnt \
    "vers=3,proto=rdma${2:-},port=20149,mountproto=tcp${2:-},mountport=20048,nolock"
}

used_every_chunk() {
  counted server read_chunks
  counted server write_chunks
  counted server long_replies
}

# exercise LABEL URL HOST [6]
exercise() {
  serve "$2"
  check "$1: mounts" mount_ours "${@:3}"
  exercise_mount /mnt "$export_dir" "$1"
  unmount /mnt
  stop_server server
  check "$1: data went by chunks" used_every_chunk
}

names_and_attributes() {
  mkdir -p /mnt/a/b
  echo content >/mnt/a/b/file
  ln /mnt/a/b/file /mnt/twin
  mkfifo /mnt/fifo
  chown 12:34 /mnt/twin
  chmod 640 /mnt/twin
  touch -d @1000000 /mnt/twin
  mv /mnt/a /mnt/c
  prints '^2 12 34 640 1000000$' stat -c '%h %u %g %a %Y' "$export_dir/c/b/file"
  [[ -p $export_dir/fifo ]]
  exits 1 setpriv --reuid 13 --regid 13 --clear-groups cat /mnt/twin
  rm -r /mnt/c /mnt/twin /mnt/fifo
}

open_file_outlives_restart() {
  local writer
  mkdir /mnt/before
  {
    echo one
    : >"$WORK/opened"
    until [[ -e $WORK/restarted ]]; do pause 0.05; done
    echo two
  } >/mnt/before/file &
  writer=$!
  until [[ -e $WORK/opened ]]; do pause 0.05; done
  stop_server server KILL
  mv "$export_dir/before" "$export_dir/after"
  serve "rdma://$RXE_ADDR:20149"
  : >"$WORK/restarted"
  wait "$writer"
  [[ $(<"$export_dir/after/file") == $'one\ntwo' ]]
}

exercise "rxe" "rdma://$RXE_ADDR:20149" "$RXE_ADDR"
exercise "siw by IPv6" "rdma://[$SIW_ADDR6]:20149" "[$SIW_ADDR6]" 6
exercise "siw to iwarp://" "iwarp://$SIW_ADDR:20149" "$SIW_ADDR"
if ((FULL)); then
  exercise "rxe by IPv6" "rdma://[$RXE_ADDR6]:20149" "[$RXE_ADDR6]" 6
  exercise "siw" "rdma://$SIW_ADDR:20149" "$SIW_ADDR"
  exercise "siw to iwarp:// by IPv6" "iwarp://[$SIW_ADDR6]:20149" "[$SIW_ADDR6]" 6
fi

serve "rdma://$RXE_ADDR:20149" --threads 2
mount_ours "$RXE_ADDR"
check "names and attributes" names_and_attributes
check "an open file outlives a restart and a rename" open_file_outlives_restart
unmount /mnt
stop_server server
