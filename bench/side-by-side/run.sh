# shellcheck shell=bash
# The measurements of bench/nix, which runs this in its root.
set -euo pipefail
# shellcheck source=bench/figures.sh
source /bench/figures.sh

mkdir -p derivations busybox/bin /etc/nix
cp /bench/side-by-side/main.star derivations
cp /bench/side-by-side/default.nix .
cp /usr/bin/busybox busybox/bin
ln -s busybox busybox/bin/sh
tar --create --file busybox.tar --directory busybox .
rdrv list --json | jq .arches > arches.json
cat > /etc/nix/nix.conf <<END
build-users-group =
experimental-features = nix-command
max-jobs = auto
sandbox = true
sandbox-fallback = false
substituters =
END
nix --version

# Appends seconds and peak kilobytes to a file, with nothing left for the disk to catch up on.
measure() {
    local start
    sync
    start=$EPOCHREALTIME
    command time --format %M --output peak "${@:2}" &> said || { cat said; exit 1; }
    echo "$EPOCHREALTIME $start $(< peak)" | awk '{ print $1 - $2, $3 }' >> "$1"
}
# The same, up to the moment at which a script's first word is heard.
measure_start() {
    local start line
    sync
    start=$EPOCHREALTIME
    "${@:2}" --verbose 2>&1 | while read -r line; do
        if [[ $line == *'> started' ]]; then echo "$EPOCHREALTIME $start"; fi
    done > heard
    [[ -s heard ]]
    awk '{ print $1 - $2, 0 }' heard >> "$1"
}
# The same for the disk alone: the tree's bytes as one file, past the page cache.
measure_disk() {
    measure "$1" dd if=tree.tar of=written bs=16M oflag=direct conv=fsync
    rm written
}
middle() { sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }
seconds() { cut -d ' ' -f 1 "$1" | middle; }
memory() { cut -d ' ' -f 2 "$1" | middle; }
repeated() {
    hyperfine --shell none --warmup 3 --runs 40 --style none --export-json repeat.json "${@:2}"
    jq --raw-output '.results[0] | .times[]? // .measurements[].time_wall_clock.value | "\(.) 0"' repeat.json > "$1"
}
# Prints our time against another, beside the most that it may be.
against() {
    row "$(printf '%s: %.3f s / %.3f s' "$1" "$(seconds "$2")" "$(seconds "$3")")" "$(seconds "$2") / $(seconds "$3")" "$4"
}
# Prints the share of Nix's time that a durable write takes on this disk, whoever makes it.
floor() {
    echo "$(seconds "$1") $(seconds "$2")" | awk '{ printf "  the disk alone, by dd: %.3f s, or %.3f of Nix\n", $1, $1 / $2 }'
}

steps() {
    for _ in 1 2 3; do
        rm -rf store /nix result*
        measure our-cold rdrv realise final0.all
        grep -q '182 built' said
        measure their-cold nix-build --out-link result-nix
        [[ $(grep -c '^building' said) == 182 ]]
    done
    repeated our-repeat 'rdrv realise final0.all'
    repeated their-repeat 'nix-build --out-link result-nix'
    against "182 steps / Nix" our-cold their-cold 0.2
    against "nothing to do / Nix" our-repeat their-repeat 0.2
}

tree() {
    local path public_key base links
    echo "The tree has $(du --summarize --bytes tree | cut -f 1) bytes in $(find tree -type f | wc -l) files."
    tar --create --file tree.tar --directory tree .
    for _ in 1 2 3; do
        rm -rf store /nix copy
        measure our-add rdrv realise folder --no-link
        measure their-add nix store add tree
        path=$(tail -n 1 said)
        measure copy-add sh -c 'cp -a tree copy && sync'
        measure_disk disk-add
    done
    against "adding / Nix" our-add their-add 0.333
    against "adding / cp" our-add copy-add 1
    floor disk-add their-add

    # A `local` source is never pushed.
    rdrv realise tree --no-link --quiet > /dev/null
    public_key=$(rdrv keygen key)
    for _ in 1 2 3; do
        rm -rf copy our-cache their-cache our-copy their-copy ~/.cache
        measure our-push rdrv realise tree --no-link --push file:///project/our-cache --signing-key key
        measure their-push nix copy --to 'file:///project/their-cache?compression=zstd' "$path"
        measure our-pull rdrv realise tree --store our-copy --no-link --cache file:///project/our-cache --trust "$public_key"
        grep -q '1 substituted' said
        measure their-pull nix copy --to /project/their-copy --from file:///project/their-cache --no-check-sigs "$path"
        measure_disk disk-pull
    done
    against "pushing / Nix" our-push their-push 0.5
    against "substituting / Nix" our-pull their-pull 0.5
    floor disk-pull their-pull
    row "cache size / Nix" "$(du --summarize --bytes our-cache their-cache | cut -f 1 | paste -sd /)" 1.1
    row "peak memory in either, MB" "([$(memory our-push), $(memory our-pull)] | max) * 1024 / 1e6" 200

    rm -rf our-cache their-cache our-copy their-copy /nix
    for salt in warm $(seq 15); do
        for base in tree busybox; do
            measure_start "start-on-$base" rdrv realise greeting --no-link --set "salt=$salt" --set "base=$base"
            for links in 1 50; do
                measure "$links-on-$base" rdrv realise "on-$base" --no-link --set "salt=$salt-$links" --set "links=$links"
            done
        done
        [[ $salt != warm ]] || rm ./*-on-*
    done
    against "starting a step on it / on busybox" start-on-tree start-on-busybox 1.2
    against "50 steps, likewise" 50-on-tree 50-on-busybox 1.2
    against "a run of 1 step, likewise" 1-on-tree 1-on-busybox 1.2
}

grows() {
    against "$1, time" "$2-10" "$2-1" 12
    row "$1, memory" "$(memory "$2-10") / $(memory "$2-1")" 12
}

growth() {
    local size
    mkdir files-1 files-10
    for size in 1 10; do
        for folder in $(seq $((size * 100))); do
            mkdir "files-$size/$folder"
            seq $((folder * 10000)) $((folder * 10000 + 9999)) | split --lines 100 - "files-$size/$folder/"
        done
    done
    for _ in 1 2 3; do
        for size in 1 10; do
            rm -rf store result*
            # shellcheck disable=SC2046
            set -- $(seq --format 'final%g.all' 0 $((size - 1)))
            measure "cold-$size" rdrv realise "$@"
            measure "idle-$size" rdrv realise "$@"
            rm -rf store result*
            measure "add-$size" rdrv realise folder --set "folder=files-$size"
        done
    done
    grows "10 times the steps" cold
    grows "the same, nothing to do" idle
    grows "10 times the files" add
}

(($#)) || set -- steps tree growth
for part in "$@"; do
    case $part in
        steps) steps ;;
        tree) tree ;;
        growth) growth ;;
        *) echo "There is no part called $part." >&2 && exit 2 ;;
    esac
done
exit "$missed"
