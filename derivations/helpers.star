"""Pieces of scripts that many builds need."""

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

def cmake(options, source = ".", prefix = "/usr", destination = "/out"):
    """Phases that configure, build and install a CMake project with Ninja.

    They are three so that a resumed step goes on compiling, and does not configure again. The
    values of `options` may use the step's variables, as in `{"GPU_TARGETS": "$ARCH"}`.
    """
    options = {"CMAKE_BUILD_TYPE": "Release", "CMAKE_INSTALL_PREFIX": prefix} | options
    definitions = "".join([' \\\n    "-D{}={}"'.format(*option) for option in options.items()])
    return {
        "configure": "cmake -G Ninja -S {} -B /tmp/build{}".format(source, definitions),
        "build": "cmake --build /tmp/build",
        "install": "DESTDIR={} cmake --install /tmp/build".format(destination),
    }

def transformed(name, base, src, run, patches = [], **more):
    """`src` with `patches` applied, as `run` leaves it: the `src` of a build whose patches come after, say, hipify."""
    phases = run if type(run) == "dict" else {"transform": run}
    return derivation(name = name, base = base, src = src, patches = patches, run = phases | {"keep": "cp -a /src/. /out"}, **more)

# `make -j` with no number starts every compile at once, whatever MAKEFLAGS says. These wrappers
# stand in for `make`, `gmake` and `$(MAKE)`, and lie outside all that a capture holds. They name
# the real make and the count themselves, since a build may clear its environment. Under a jobserver
# they drop the option instead: with any count, make would leave the jobserver.
_BOUNDED_MAKE = r"""
mkdir -p /tmp/.bounded
[ -s /tmp/.bounded/real ] || command -v make > /tmp/.bounded/real
printf '#!/bin/sh\nreal=%s jobs=%s\n' "$(cat /tmp/.bounded/real)" "$JOBS" > /tmp/.bounded/new
cat >> /tmp/.bounded/new <<'END'
case ${MAKEFLAGS-} in *--jobserver-auth=fifo:*) jobs= ;; esac
case " ${MAKEFLAGS-} " in *' -j '* | *' --jobs '*)
    MAKEFLAGS=$(printf ' %s ' "$MAKEFLAGS" | sed -E "s/ (-j|--jobs) ([^0-9]|$)/ ${jobs:+-j$jobs} \2/")
esac
left=$#
while [ $((left -= 1)) -ge 0 ]; do
    word=$1
    shift
    [ "$left" -gt 0 ] && next=$1 || next=
    case $next in '' | *[!0-9]*)
        case $word in
        --jobs | -j) [ -n "$jobs" ] && word=-j$jobs || continue ;;
        --* | -*[!bBdeikLnpqrRsStvwj]*) ;;
        -*j) word=${word%j}${jobs:+j$jobs} ;;
        esac
    esac
    set -- "$@" "$word"
done
MAKE=/tmp/.bounded/make exec "$real" "$@"
END
chmod +x /tmp/.bounded/new
mv /tmp/.bounded/new /tmp/.bounded/make
ln -sf make /tmp/.bounded/gmake
export MAKE=/tmp/.bounded/make PATH="/tmp/.bounded:$PATH"
"""

def bounded_make(script):
    """`script`, with every bare `make -j` that it leads to held to the step's share of the cores."""
    return _BOUNDED_MAKE + script

def with_deep_stack(script):
    """Compiling LLVM and PyTorch overflows the usual 8 MB."""
    return 'ulimit -s "$(ulimit -H -s)"\n' + script

def local_version(arch):
    """What follows the `+` in the version of a wheel of ours. PyPI admits no such version."""
    return arch.replace(";", ".")
