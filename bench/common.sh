# shellcheck shell=bash
# Sourced by the benchmarks. Builds rdrv, unless RDRV names a binary, and moves into a new project
# that is removed on exit.

# shellcheck source=bench/figures.sh
source bench/figures.sh
[[ -n ${RDRV-} ]] || cargo build --release --locked
rdrv=${RDRV:-$PWD/target/release/rdrv}
work=$(mktemp -d /var/tmp/rdrv-bench.XXXXXX)
remove_tree=$PWD/tests/remove-tree
trap 'cd /; "$remove_tree" "$work"' EXIT
# Keeps `rdrv run` out of the user's own MIOpen cache.
export XDG_CACHE_HOME=$work/home/cache
cd "$work" || exit
"$rdrv" init --quiet > /dev/null
