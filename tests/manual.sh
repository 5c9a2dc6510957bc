# shellcheck shell=bash
# Follows pages of docs/ as a reader would, for tests/real-tutorial and tests/real-manual. In a page:
#
#   an `sh` block                          is run, unless the line above it is "*Needs ...:*"
#   a block below the line "`path`:"       is written to that path
#   a `text` block right after a command   has lines that the command must have printed
#   "The examples continue from [..](P)"   moves into a copy of the project that page P ends in
#
# Other blocks are illustrations. Uses the checkout's own store and lock, so that ROCm is not installed again.
# shellcheck source=tests/real.sh
source "$(dirname "${BASH_SOURCE[0]}")/real.sh"

start_registry
export PATH=$work:$PATH REGISTRY=$registry GIT_CONFIG_GLOBAL=$work/gitconfig
export XDG_DATA_HOME=$work/home/data XDG_STATE_HOME=$work/home/state
git config --global user.name Tests
git config --global user.email tests@example.org

# The folder in which each page that was followed has ended.
declare -A last_folder

share_lock() {
    local lock=$checkout/derivations/tracks/debian.lock
    [[ -e $1 || ! -e $lock ]] || install -D -m 644 "$lock" "$1"
}
share_lock "$XDG_STATE_HOME/rdrv/tracks/debian.lock"

run_block() {
    printf %s "$1"
    bash -euo pipefail -c "$1 pwd > '$work/folder'" < /dev/null 2>&1 | tee "$work/output"
    cd "$(< "$work/folder")" || exit
    [[ ! -d derivations ]] || share_lock derivations/tracks/debian.lock
}

# follow_block KIND ABOVE BLOCK: ABOVE is the last line of prose, or `ran` right after a command.
follow_block() {
    local kind=$1 above=$2 block=$3 names_a_file=$'^`([^`]+)`:$' line
    if [[ $above == '*Needs '*':*' ]]; then
        printf 'not run: %s\n%s' "$above" "$block"
    elif [[ $above =~ $names_a_file ]]; then
        mkdir -p "$(dirname "${BASH_REMATCH[1]}")"
        printf %s "$block" > "${BASH_REMATCH[1]}"
    elif [[ $kind == sh ]]; then
        run_block "$block"
        has_run=true
    elif [[ $kind == text && $above == ran ]]; then
        while IFS= read -r line; do
            expect "it prints: $line" "$(grep --count --max-count 1 --fixed-strings -- "$line" "$work/output")" 1
        done <<< "${block%$'\n'}"
    elif [[ ! $kind =~ ^(json|python|text|toml)$ ]]; then
        # Commands in a `bash` or an unnamed block would go untested.
        echo "FAILED: a block of kind '$kind' is not a file, a command or an illustration" >&2
        exit 1
    fi
}

continue_from() {
    local here=$PWD
    follow_page "$1"
    cp -a "${last_folder[$1]}" "$here"
    cd "$here/$(basename "${last_folder[$1]}")" || exit
}

# follow_page NAME: follows docs/NAME.md in an empty folder, unless it has been followed already.
follow_page() {
    local fence='^ *```(.*)$' continues='^The examples continue from \[[^]]+\]\(([a-z-]+)\.md\)'
    local in_block=false has_run kind above='' block line
    [[ ! -v last_folder[$1] ]] || return 0
    echo "== $1.md, at $SECONDS s"
    mkdir -p "$work/pages/$1"
    cd "$work/pages/$1" || exit
    while IFS= read -r line; do
        if $in_block && [[ $line =~ $fence ]]; then
            in_block=false has_run=false
            follow_block "$kind" "$above" "$block"
            if $has_run; then above=ran; else above=''; fi
        elif $in_block; then
            block+=$line$'\n'
        elif [[ $line =~ $fence ]]; then
            in_block=true kind=${BASH_REMATCH[1]} block=''
        elif [[ $line =~ $continues ]]; then
            continue_from "${BASH_REMATCH[1]}"
        elif [[ -n $line ]]; then
            above=$line
        fi
    done < "$checkout/docs/$1.md"
    last_folder[$1]=$PWD
}
