"""`rocm-selftest`, against the rocBLAS that the image will have."""

load("../ccache.star", "compilers")
load("../selftest.star", "compile_selftest")
load("build_system.star", "build_system")
load("own_rocblas.star", "own_rocblas")
load("rocm.star", "rocm")

# The image's check follows libraries, and not single functions.
_FITS_MIOPEN = "ldd -r /opt/rocm/lib/libMIOpen.so > /tmp/needs 2>&1; ! grep -E 'undefined|not found' /tmp/needs"

def selftest(arch):
    """`rocm-selftest`, a program that tries HIP and rocBLAS on the GPU."""
    if setting("pytorch_version", ""):
        base = [build_system().root]
        return compile_selftest(arch, base, compiler_cache = compilers(base))

    # This base has no ccache. To add it for one small file would leave every existing lock incomplete.
    own = own_rocblas(arch)
    return compile_selftest(arch, base = [rocm().root] + own, before = {"fits-miopen": _FITS_MIOPEN} if own else {})
