# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=300 guest=ganesha
#
# The kernel's client mounts the system's Ganesha, with librpcrdma-ganesha.
source "$(dirname "$0")/../ganesha.sh"

if ((FULL)); then
  versions {rxe,siw}:{3,4.0,4.1,4.2}
  kerberos {3,4.2}:krb5{,i,p}
else
  versions rxe:4.2
  kerberos 3:krb5i 4.1:krb5p
fi
strangers
probed_callback
