# SPDX-License-Identifier: BSD-3-Clause
#
# File work on an NFS mount, for lib.sh. Each function takes the mounted folder and the same folder
# on the server's side, works in a subfolder of a new name, and compares the two sides.

# A message passes an inline threshold of 1, 4 or 8 KiB some 100 to 200 bytes before its data does.
file_sizes=(0 1 3 801 1025 3801 3967 4095 4096 4097 8193 65537 1048575 1048576 1048577)
samples=$LAB_STATE/../samples

make_samples() {
  [[ ! -d $samples ]] || return 0
  mkdir "$samples"
  local size
  for size in "${file_sizes[@]}"; do head -c "$size" /dev/urandom >"$samples/$size"; done
}

new_name() { name=$1-${EPOCHREALTIME/./}; }

# Emptying the guest's whole cache would make it load every program again.
files_buffered() {
  local name
  new_name buffered
  make_samples
  cp -r "$samples" "$1/$name"
  diff -r "$samples" "$2/$name"
  # The client has never seen these copies, so it has to read them.
  cp -r "$samples" "$2/$name/cold"
  diff -r "$samples" "$1/$name/cold"
  rm -r "${1:?}/$name"
  [[ ! -e $2/$name ]]
}

files_direct() {
  local name size
  new_name direct
  make_samples
  mkdir "$1/$name" "$WORK/$name.back"
  for size in "${file_sizes[@]}"; do
    dd if="$samples/$size" of="$1/$name/$size" bs=2M oflag=direct status=none
    dd if="$1/$name/$size" of="$WORK/$name.back/$size" bs="$((size + 1))" iflag=direct status=none
  done
  diff -r "$samples" "$2/$name"
  diff -r "$samples" "$WORK/$name.back"
  rm -r "${1:?}/$name" "${WORK:?}/$name.back"
}

long_directory() {
  local name entry made listed
  new_name directory
  mkdir "$2/$name"
  for entry in {1..2000}; do : >"$2/$name/entry-with-a-long-name-$entry"; done
  made=("$2/$name"/*)
  listed=("$1/$name"/*)
  ((${#listed[@]} == 2000)) || fail "${#listed[@]} entries, not 2000"
  [[ ${listed[*]#"$1"} == "${made[*]#"$2"}" ]] || fail "the names differ"
}

long_symlink() {
  local name target
  new_name symlink
  printf -v target '%04d/' {1..800}
  ln -s "$target" "$1/$name"
  # The client keeps the target of a link that it made, so it reads one that it did not.
  ln -s "$target" "$2/$name.cold"
  [[ $(readlink "$2/$name" "$1/$name.cold") == "$target"$'\n'"$target" ]] || fail "the target differs"
}

fio_verify() {
  local name
  new_name fio
  fio --name="$name" --directory="$1" --size=$((FULL ? 32 : 3))M --bsrange=513-300001 \
    --bs_unaligned --rw=randwrite --ioengine=libaio --iodepth=8 --direct=1 --thread \
    --verify=crc32c --verify_state_save=0 --clocksource=clock_gettime --disk_util=0 --unlink=1
}

exercise_mount() {
  local label=${3:-$1}
  check "$label: buffered files" files_buffered "$1" "$2"
  check "$label: O_DIRECT files" files_direct "$1" "$2"
  check "$label: a 2,000-entry directory" long_directory "$1" "$2"
  check "$label: a 4,000-byte symlink" long_symlink "$1" "$2"
  check "$label: fio, unaligned and verified" fio_verify "$1" "$2"
}
