# shellcheck shell=bash
# Sourced by the benchmarks: clocks, and a table of figures beside their targets.

now() { date +%s.%N; }
since() { jq --null-input "$(now) - $1"; }

# Prints a figure, given as a formula, beside the most that it may be.
missed=0
row() {
    local verdict=met
    # shellcheck disable=SC2034
    jq --null-input --exit-status "($2) <= $3" > /dev/null || verdict=MISSED missed=1
    printf '%-56s %8.3f   target %-6s %s\n' "$1" "$(jq --null-input "$2")" "$3" "$verdict"
}
