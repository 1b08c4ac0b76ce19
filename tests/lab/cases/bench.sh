# SPDX-License-Identifier: BSD-3-Clause
# The benchmark on real verbs: each registration mode that the device has, and raw verbs beside it.
source "$(dirname "$0")/../lib.sh"

# compares URL CONTENDER...: a checked read and write, by exactly these contenders.
compares() {
  local url=$1 name
  shift
  "$BIN/rpcrdma-bench" compare "$url" --op read,write --size 20001 --depth 2 --only library,bare \
    --poll --check --rounds 1 --seconds 0.02 --warm-up 0 --json >"$WORK/results"
  grep -q '"software_rdma": true' "$WORK/results"
  (($(grep -c '"name"' "$WORK/results") == 2 * $#))
  for name; do grep -q "\"name\": \"$name, spinning\"" "$WORK/results"; done
}

start_server rxe "$BIN/rpcrdma-bench" serve --listen "rdma://$RXE_ADDR:0" --allow "$RXE_ADDR"
check "compare on rxe" compares "$SERVER_URL" "librpcrdma window" "librpcrdma region" "raw verbs"
stop_server rxe

start_server siw "$BIN/rpcrdma-bench" serve --listen "rdma://$SIW_ADDR:0" --allow "$SIW_ADDR"
check "compare on siw" compares "$SERVER_URL" "librpcrdma region" "raw verbs"
stop_server siw
