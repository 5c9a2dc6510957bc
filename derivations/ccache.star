"""What a step needs for `compiler_cache`: ccache in its base, and a tree that names its compilers."""

load("apt.star", "install")

# The toolchain's hash says nothing of the libraries and bitcode of a compiler that the step itself
# brings or builds, as TheRock does. So such a compiler is not cached. Nor are CMake's own tests, which
# run in folders with random names, and would count as misses in every build.
WRAP_CCACHE = r"""
mkdir -p /usr/local/bin
cat > /usr/local/bin/ccache <<'END'
#!/bin/sh
case $PWD in */CMakeFiles/CMakeScratch/* | */CMakeFiles/CMakeTmp*) export CCACHE_DISABLE=1 ;; esac
case $(realpath -q -- "$(command -v -- "${1-}")") in /in/* | /src/* | /tmp/*) export CCACHE_DISABLE=1 ;; esac
exec /usr/bin/ccache "$@"
END
chmod +x /usr/local/bin/ccache
"""

# FindHIP.cmake, PyTorch's extensions and many Makefiles call hipcc by its path, past every launcher.
WRAP_HIPCC = r"""
if [ -e /opt/rocm/bin/hipcc ] && [ ! -e /opt/rocm/bin/hipcc-uncached ]; then
    mv /opt/rocm/bin/hipcc /opt/rocm/bin/hipcc-uncached
    cat > /opt/rocm/bin/hipcc <<'END'
#!/bin/sh
exec ${CCACHE_DIR:+/usr/local/bin/ccache} /opt/rocm/bin/hipcc-uncached "$@"
END
    chmod +x /opt/rocm/bin/hipcc
fi
"""

# Debian's hip-config.cmake sets HIP_HIPCC_EXECUTABLE to /usr/bin/hipcc, which bypasses that wrapper.
_KEEP_WRAPPED_HIPCC = """
config=/usr/lib/x86_64-linux-gnu/cmake/hip/hip-config.cmake
[ ! -e $config ] || echo 'set(HIP_HIPCC_EXECUTABLE /opt/rocm/bin/hipcc)' >> $config
"""

# The files that decide what a compiler makes of a source. ccache reads the headers itself.
_COMPILER_FILES = [
    "**/bin/*{clang,g++,gcc,hipcc,hipconfig,lld,llvm,nvcc}*",
    "**/bin/{*-as,as,c++,cc}",
    "usr/bin/ccache",
    "**/{bin,llvm}/*.cfg",
    "**/{lib,libexec}/gcc",
    "**/lib{LLVM,bfd,clang,gmp,isl,mpc,mpfr,opcodes}*",
    "**/*.bc",
]

_STANDALONE = r"""
mkdir -p /out/opt/ccache /out/usr/bin
ldd /usr/bin/ccache > /tmp/libraries
cp /usr/bin/ccache $(grep -o '/[^ ]*' /tmp/libraries) /out/opt/ccache
cat > /out/usr/bin/ccache <<'END'
#!/bin/sh
exec /opt/ccache/ld-linux-x86-64.so.2 --library-path /opt/ccache /opt/ccache/ccache "$@"
END
chmod +x /out/usr/bin/ccache
"""

def standalone_ccache(system):
    """ccache with its own libraries, as a list of one layer, or of none if `--locked` finds no pin.

    `with_ccache` may upgrade the toolchain's packages if ccache is pinned later than they were. This layer never does.
    """
    packages = debs(name = "standalone-ccache", on = system.packages, packages = ["ccache"], optional = True)
    if not packages:
        return []
    return [derivation(name = "standalone-ccache", base = [system.root, unpack_debs(packages)], run = _STANDALONE)]

def with_ccache(name, system):
    """`system`, as in `apt.star`, with ccache in a layer and a set of packages of its own."""
    return install(name = name, on = system, packages = ["ccache"], after = {"wrap": WRAP_CCACHE + WRAP_HIPCC + _KEEP_WRAPPED_HIPCC})

def compilers(trees):
    """For `compiler_cache`: the compilers among `trees`, without the libraries that change with the arch or the day."""
    return select(stack(trees), _COMPILER_FILES, into = "compilers", optional = True)

def with_ccache_links(flags):
    """`flags` with a `PATH` on which `cc`, `gcc` and the like lead to ccache, for builds without CMake."""
    folders = flags["PATH"].split(":")
    if "/usr/bin" in folders:
        folders.insert(folders.index("/usr/bin"), "/usr/lib/ccache")
    return flags | {"PATH": ":".join(folders)}
