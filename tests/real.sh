# shellcheck shell=bash
# The harness of tests/real-*, which build with Debian's real packages. It moves to the root of the
# checkout, builds rdrv unless RDRV names a binary, and sets:
#
#   checkout     the root of the checkout
#   rdrv         the binary under test
#   work         a temporary folder, which is removed on exit
#   RDRV_STORE   the checkout's own store by default, so that the scripts share their builds

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
checkout=$PWD
# shellcheck source=tests/tools.sh
source tests/tools.sh
install_packages busybox-static jq skopeo umoci util-linux
unpack_servers
[[ -n ${RDRV-} ]] || cargo build --release --locked
# No test may ask a cloud for credentials.
export AWS_EC2_METADATA_DISABLED=true
unset "${!AWS_CONTAINER_@}"
export RDRV_STORE=${RDRV_STORE:-$checkout/store}

remove_tree() { "$checkout/tests/remove-tree" "$@"; }

finish() {
    local status=$?
    [[ -z $registry_pid ]] || kill "$registry_pid" || true
    [[ -z ${server_pid-} ]] || { kill "$server_pid" && wait "$server_pid"; } || true
    cd "$checkout"
    remove_tree "$work"
    ((status || !passed)) || echo "$passed passed, 0 failed"
}

work=$(mktemp -d /var/tmp/rdrv-test.XXXXXX) registry_pid='' passed=0
trap finish EXIT
# Keeps `rdrv run` out of the user's own MIOpen cache.
export XDG_CACHE_HOME=$work/home/cache
# Some tests run rdrv as another user, who may not be able to enter the checkout.
chmod 755 "$work"
rdrv=$work/rdrv
install -m 755 "${RDRV:-target/release/rdrv}" "$rdrv"

# expect DESCRIPTION ACTUAL EXPECTED
expect() {
    if [[ $2 != "$3" ]]; then
        printf 'FAILED: %s\n  expected: %s\n    actual: %s\n' "$1" "$3" "$2" >&2
        exit 1
    fi
    echo "ok: $1"
    passed=$((passed + 1))
}

# Runs rdrv and prints its exit status. Its output goes to $work/stdout and $work/stderr.
status_of() {
    local status=0
    "$rdrv" "$@" > "$work/stdout" 2> "$work/stderr" || status=$?
    echo "$status"
}

# Starts docker-registry on loopback, and sets `registry` to its host and port.
start_registry() {
    registry=127.0.0.1:$((20000 + $$ % 10000))
    echo "{version: 0.1, storage: {filesystem: {rootdirectory: $work/registry}}, http: {addr: '$registry'}}" > "$work/registry.yml"
    "$checkout/target/tools/debian/usr/bin/docker-registry" serve "$work/registry.yml" &> "$work/registry.log" &
    registry_pid=$!
    until (: <> "/dev/tcp/${registry/://}") 2> /dev/null; do
        kill -0 "$registry_pid"
        sleep 0.1
    done
}

# Moves into a copy of the checkout's recipes, patches and locks.
enter_project() {
    mkdir "$work/project"
    cp -r "$checkout"/{derivations,patches,rdrv.toml} "$work/project"
    cd "$work/project"
}

# The same, with standard input as main.star. A track may only have settings that its recipes read,
# so the debian track keeps just its suite.
enter_project_with_targets() {
    enter_project
    cat > derivations/main.star
    sed -i -n '/^debian_suite/p' derivations/tracks/debian.toml
}

# run_on_debian MODULE [TEST]...: runs one of the rehearsal's modules that use a real compiler.
run_on_debian() {
    local tests=("${@:2}")
    cd "$checkout/tests/rehearsal"
    RDRV=$rdrv ROCM_INSTALL=$work/rocm PYTHONDONTWRITEBYTECODE=1 python3 -m unittest --verbose "$1" "${tests[@]/#/-k}"
}

# unpack_image LAYOUT:TAG: unpacks an image with umoci for `in_image`, replacing the previous one.
unpack_image() {
    remove_tree "$work/bundle"
    umoci unpack --rootless --image "$1" "$work/bundle"
}

# Runs the script on standard input in the unpacked image, with its environment and without rdrv.
in_image() {
    local variables
    mapfile -t variables < <(jq --raw-output '.process.env[]' "$work/bundle/config.json")
    # shellcheck disable=SC2016
    unshare --user --map-root-user --mount --pid --fork sh -ec '
        root=$1; shift
        for folder in dev sys; do mount --rbind "/$folder" "$root/$folder"; done
        mount -t proc proc "$root/proc"
        exec /usr/sbin/chroot "$root" /usr/bin/env -i "$@"
    ' sh "$work/bundle/rootfs" "${variables[@]}" /bin/bash -euo pipefail
}

# expect_consistent_packages NAME: checks the unpacked image's libraries and dpkg database.
expect_consistent_packages() {
    expect "$1: only one HIP runtime is present or needed" "$(in_image <<'END'
{ find /usr/lib -type f -name '*.so*' -print0; [ ! -d /usr/libexec/rocm ] || find /usr/libexec/rocm -type f -print0; } |
    xargs -0 grep -aoh 'libamdhip64\.so\.[0-9]' | sort -u
END
    )" libamdhip64.so.7
    expect "$1: apt finds no broken dependency" "$(in_image <<< 'apt-get check -qq && dpkg --audit && echo ok')" ok
}

# Prints a script, to run in an image, that lists the arches that LLVM finds in a program on PATH.
list_arches_script() {
    cat <<END
cd /tmp; cp "\$(command -v $1)" .
/opt/rocm/llvm/bin/llvm-objdump --offloading $1 > /dev/null
for code in $1.*amdgcn*; do /opt/rocm/llvm/bin/llvm-readelf --file-header "\$code"; done | grep -o 'gfx[0-9a-f]*'
END
}
