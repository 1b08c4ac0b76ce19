# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=240 guest=conform
#
# rpcrdma conform server against the gateway, nfs3_server and the kernel server. It has a guest of
# its own, since the kernel server gets messages that it mishandles.
source "$(dirname "$0")/../gateway.sh"

CHECK_LIMIT=120
results=$WORK/results

# suite LEAST_PASSED LEAST_FAILED URL FOLDER [FLAG...]: a run with no unexpected failure.
suite() {
  "$BIN/rpcrdma" conform server "$3" --export "$4" "${@:5}" >"$results" || {
    grep -A3 -E '^(FAIL|stopped)' "$results"
    return 1
  }
  [[ $(<"$results") =~ ([0-9]+)\ passed,\ ([0-9]+)\ failed ]]
  ((BASH_REMATCH[1] >= $1 && BASH_REMATCH[2] >= $2)) || fail "only ${BASH_REMATCH[0]}"
  ! compgen -G "$4/rpcrdma-conform-*" || fail "the scratch directory is left"
}

# run_suite NAME ARGUMENT...: checks that, and shows the run's last line.
run_suite() {
  local lines
  check "$1" suite "${@:2}"
  mapfile -t lines <"$results"
  ((${#lines[@]} == 0)) || echo "          ${lines[-1]}"
}

url_on() {
  if [[ $1 == iwarp ]]; then echo "iwarp://127.0.0.1:$2"; else echo "rdma://$(address_of "$1"):$2"; fi
}

fabrics=(rxe)
if ((FULL)); then
  fabrics+=(siw iwarp)
  mkdir "$WORK/export"
  for fabric in "${fabrics[@]}"; do
    start_server server "${NFS3_SERVER[@]}" --export "$WORK/export" --mount-port 20148 \
      --listen "$(url_on "$fabric" 20149)"
    run_suite "nfs3_server on $fabric fails no case" 95 0 "$SERVER_URL" "$WORK/export" \
      --mount-port 20148 --dangerous
    stop_server server
  done
fi

start_knfsd
for fabric in "${fabrics[@]}"; do
  start_server gateway "$BIN/rpcrdma" gateway --listen "$(url_on "$fabric" 20050)" \
    --to tcp://127.0.0.1 --allow 0.0.0.0/0
  run_suite "the gateway on $fabric fails no case" 110 0 "$SERVER_URL" /export --dangerous
  stop_server gateway
done

((FULL)) || exit 0
for url in "rdma://$RXE_ADDR" "iwarp://$SIW_ADDR"; do
  run_suite "Linux $KERNEL at $url fails only as expected" 85 7 "$url" /export \
    --expected-failures "$LAB/expected/conform-server-$KERNEL.txt"
done
