#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Kerberos mounts of the kernel server, through the gateway.
# lab: guest=kerberos
source "$(dirname "$0")/../gateway.sh"
start_knfsd
[[ -f /etc/krb5.keytab ]] || "$LAB/start-kerberos"

# Under integrity and privacy nothing may be placed (RFC 8166, section 8.2.2).
went_in_long_form() {
  counted gateway long_calls
  counted gateway long_replies
  counter_is read_chunks 0
  counter_is write_chunks 0
}

cells=(siw:3:krb5p)
if ((FULL)); then cells=(rxe:4.2:krb5{,i,p} siw:3:krb5{,i,p}); fi
for cell in "${cells[@]}"; do
  IFS=: read -r device version flavor <<<"$cell"
  start_gateway "$device"
  mount_gateway "$device.lab" rdma "$version" "sec=$flavor"
  check "$flavor, $device, v$version: a large file" large_file
  end_gateway
  if [[ $flavor == krb5 ]]; then
    check "$flavor: the data went by chunks" went_by_chunks $((1 << 20))
  else
    check "$flavor: the data went in Long form" went_in_long_form
  fi
done
