"""`rocm-selftest`, compiled for the arch."""

_COMPILE = """
mkdir -p /out/usr/local/bin
offload=--offload-arch=$(echo "$ARCH" | tr ';' ',')
${CCACHE_DIR:+ccache} hipcc -O2 -Wall -Wextra "$offload" -DBUILT_FOR="\\"$ARCH\\"" -c selftest.hip -o /tmp/selftest.o
hipcc "$offload" /tmp/selftest.o -lrocblas -o /out/usr/local/bin/rocm-selftest
"""

def compile_selftest(arch, base, before = {}, flags = {}, compiler_cache = False):
    """`base` has hipcc on PATH, and rocBLAS. `before` are phases to run first."""
    return derivation(
        name = "selftest",
        base = base,
        compiler_cache = compiler_cache,
        src = local("derivations/selftest"),
        arch = arch,
        flags = flags,
        run = before | {"compile": _COMPILE},
    )
