# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: full guest=ganesha-6
#
# The same with Debian 13's Ganesha 6.5, in the chroot that `./run test --portable debian13` has built.
source "$(dirname "$0")/../ganesha.sh"

root=$CACHE/rpcrdma-portable/debian13
if [[ ! -x $root/src/build/release/bin/rpcrdma ]]; then
  skip "Ganesha 6.5" "run ./run test --portable debian13 first"
  exit
fi
rpcrdma=(chroot "$root" /src/build/release/bin/rpcrdma)
mkdir -p /export "$root/export"
mount -t tmpfs -o mode=1777 export /export
for each in proc sys dev run export; do mount --rbind /$each "$root/$each"; done
rm -f "$root/etc/mtab" # Ganesha 6 will not export what it calls tmpfs.
echo "export /export memory rw 0 0" >"$root/etc/mtab"
cp /etc/{hosts,krb5.conf,krb5.keytab} "$root/etc"

# The waiter is told by CB_NOTIFY_LOCK that the lock is free.
waits_for_lock() {
  flock /mnt/locked -c ": >$WORK/held; sleep 3" &
  until [[ -e $WORK/held ]]; do pause 0.05; done
  flock /other/locked true
  wait
}

versions rxe:3 siw:4.0 rxe:4.1 siw:4.2
kerberos {3,4.2}:krb5{,i,p}
strangers

serve
mount_ganesha "$RXE_ADDR" 4.2
mount_nfs "$RXE_ADDR:/" /other vers=4.1,proto=rdma,port=20049,sec=sys
check "a client waits for another's lock" waits_for_lock
unmount /other
unmount /mnt
stop_ganesha
check "the callback went by RDMA" logged replies_received 1
