# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=300 guest=disks
#
# The kernel's client uses nfs3_server on the file systems that people export, across a restart.
source "$(dirname "$0")/../lib.sh"

disk=/disk
mkdir "$disk"
modprobe -a loop ext4 xfs btrfs quota_v2

# use_disk MKFS...: a new file system on $disk.
use_disk() {
  if mountpoint -q "$disk"; then umount "$disk"; fi
  rm -f "$WORK/image"
  truncate -s 320M "$WORK/image"
  "$@" -q "$WORK/image" >/dev/null
  mount -o "loop${mount_options:-}" "$WORK/image" "$disk"
}

own_cases() { TMPDIR=$disk "$TEST_BIN/test_nfs3" "$@"; }

serve() { start_server server "${NFS3_SERVER[@]}" --export "$1" --listen "rdma://$RXE_ADDR:20149"; }

# The server is killed while the client has a file open in a directory that it has changed.
survives_restart() {
  local writer
  mkfifo "$WORK/turn"
  # shellcheck disable=SC2094 # sync only flushes the file.
  {
    echo two
    sync /mnt/one/tree/before
    : >"$WORK/turn"
    : <"$WORK/turn"
    echo three
  } >>/mnt/one/tree/before &
  writer=$!
  : <"$WORK/turn"
  stop_server server KILL
  serve "$1"
  : >"$WORK/turn"
  wait "$writer"
  rm "$WORK/turn"
  [[ $(<"$1/one/tree/before") == $'one\ntwo\nthree' ]]
  rm /mnt/one/tree/before
}

# A client that sees one file ID twice takes two files for one, or finds a loop of directories.
copies_tree() {
  cp -a /mnt/one/tree /mnt/two/tree
  diff -r "$1/one/tree" "$1/two/tree"
  [[ -z $(find /mnt -printf '%i\n' | sort | uniq -d) ]]
}

same_tree() {
  echo 3 >/proc/sys/vm/drop_caches
  diff -r /mnt/one/tree /mnt/two/tree
  diff -r "$WORK/tree" /mnt/two/tree
}

# exercise LABEL EXPORT: it has the directories one/tree and two.
exercise() {
  serve "$2"
  mount_nfs "$RXE_ADDR:$2" /mnt vers=3,proto=rdma,port=20149,mountproto=tcp,mountport=20048,nolock
  check "$1: a tree is copied" copies_tree "$2"
  check "$1: an open file outlives a restart" survives_restart "$2"
  rm /mnt/two/tree/before
  check "$1: the trees are the same afterwards" same_tree
  check "$1: fio verifies" fio_verify /mnt/two
  unmount /mnt
  stop_server server
}

fill() {
  mkdir -p "$1/one" "$1/two"
  cp -r "$WORK/tree" "$1/one/tree"
  echo one >"$1/one/tree/before"
}

cp -r "$LAB/../../lib$( ((FULL)) || echo /wire)" "$WORK/tree"

check "tmpfs: a listing survives removals" env TMPDIR="$WORK" "$TEST_BIN/test_nfs3" '[listing]'

mount_options=,usrquota use_disk mkfs.ext4 -O quota
setquota -u 1001 100 100 0 0 "$disk"
check "ext4: a quota holds" own_cases '[quota]'
check "overlayfs: handles outlive a copy-up" own_cases '[overlay]'
mkdir -p "$disk"/{lower,upper,work} /merged
fill "$disk/lower"
mount -t overlay -o "lowerdir=$disk/lower,upperdir=$disk/upper,workdir=$disk/work" overlay /merged
exercise overlayfs /merged
umount /merged
if ((FULL)); then
  mkdir "$disk/export"
  fill "$disk/export"
  exercise ext4 "$disk/export"
  use_disk mkfs.xfs
  fill "$disk"
  exercise XFS "$disk"
fi

use_disk mkfs.btrfs
if ((FULL)); then
  btrfs -q subvolume create "$disk/one"
  btrfs -q subvolume create "$disk/two"
  fill "$disk"
  exercise "Btrfs with subvolumes" "$disk"
fi
check "Btrfs: subvolumes have their own file IDs" own_cases '[btrfs]'
umount "$disk"
