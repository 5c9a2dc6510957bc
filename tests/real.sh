# shellcheck shell=bash
# Sourced by the tests that build with Debian's real packages. Builds rdrv, and makes a folder that
# is removed on exit.

# shellcheck source=tests/tools.sh
source tests/tools.sh
install_packages busybox-static jq skopeo umoci util-linux
unpack_servers

[[ -n ${RDRV-} ]] || cargo build --release --locked
work=$(mktemp -d /var/tmp/rdrv-test.XXXXXX)
registry=
trap '[[ -z $registry ]] || kill "$registry"; chmod -R u+rwX "$work"; rm -rf "$work"' EXIT
chmod 755 "$work"
rdrv=$work/rdrv
install -m 755 "${RDRV:-target/release/rdrv}" "$rdrv"
checkout=$PWD

passed=0
expect() {
    if [[ $2 != "$3" ]]; then
        printf 'FAILED: %s\n  expected: %s\n    actual: %s\n' "$1" "$3" "$2" >&2
        exit 1
    fi
    echo "ok: $1"
    passed=$((passed + 1))
}

# Sets `address`.
start_registry() {
    address=127.0.0.1:$((20000 + $$ % 10000))
    echo "{version: 0.1, storage: {filesystem: {rootdirectory: $work/registry}}, http: {addr: '$address'}}" > "$work/registry.yml"
    "$checkout/target/tools/debian/usr/bin/docker-registry" serve "$work/registry.yml" &> "$work/registry.log" &
    registry=$!
    until (: <> "/dev/tcp/${address/://}") 2> /dev/null; do kill -0 "$registry" && sleep 0.1; done
}

# Moves into a copy of the shipped recipes with the targets on standard input. It shares the
# checkout's store, and starts from a track's lock if that exists.
enter_project() {
    mkdir "$work/project"
    cp -r derivations patches "$work/project"
    cd "$work/project" || exit
    cat > derivations/main.star
    sed -n '/^debian_suite/p' "$checkout/derivations/tracks/$1.toml" > "derivations/tracks/$1.toml"
    echo "track = '$1'" > rdrv.toml
    export RDRV_STORE=${RDRV_STORE:-$checkout/store}
}
