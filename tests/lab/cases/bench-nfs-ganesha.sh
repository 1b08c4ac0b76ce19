# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: guest=ganesha
#
# `rpcrdma-bench nfs` compares RDMA and TCP on Ganesha.
source "$(dirname "$0")/../bench-nfs.sh"

ln -s /run/ganesha/log "$(log_of ganesha)"
start_ganesha "$BIN/rpcrdma" ganesha --listen rdma://0.0.0.0 --
wait_for_line ganesha 'RDMA is listening'
# shellcheck disable=SC2119 # It needs no wrapper here.
compares_all
stop_ganesha KILL
