# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What the scripts here share. They need jq, and a release build or $BIN.
set -euo pipefail

BIN=${BIN:-$(dirname "$0")/../../build/release/bin}
ROUNDS=${ROUNDS:-5}
scratch=$(mktemp -d)
servers=()

stop_servers() {
  ((${#servers[@]})) || return 0
  kill "${servers[@]}" 2>/dev/null || true
  wait "${servers[@]}" || true
  servers=()
}
trap 'stop_servers; rm -rf "$scratch"' EXIT

# start COMMAND...: waits until the server listens, and sets $url.
start() {
  local pipe=$scratch/pipe${#servers[@]}
  [[ -p $pipe ]] || mkfifo "$pipe"
  "$@" >"$pipe" 2>"$pipe.log" &
  servers+=($!)
  # shellcheck disable=SC2034
  read -r _ _ url <"$pipe" || { cat "$pipe.log" >&2 && exit 1; }
}

# measure NAME FIELD DIVISOR ARGUMENT...: notes one round's figure from `rpcrdma-bench run`.
measure() {
  local results
  results=$("$BIN/rpcrdma-bench" run --json "${@:4}")
  echo "{\"name\": \"$1\", \"field\": \"$2\", \"divisor\": $3, \"run\": $results}" >>"$scratch/figures"
}

# note NAME VALUE: a figure from elsewhere.
note() { echo "{\"name\": \"$1\", \"value\": $2}" >>"$scratch/figures"; }

print_medians() {
  jq -sr 'def short: . * 10 | round / 10;
    group_by(.name)[] | (map(.value // .run[.field] / .divisor) | sort) as $all
    | "\(.[0].name): \($all[length / 2 | floor] | short) (\($all[0] | short) to \($all[-1] | short))"
    ' "$scratch/figures"
}
