"""`rocm-selftest`, against the rocBLAS that the image will have."""

load("../ccache.star", "compilers", "standalone_ccache")
load("../selftest.star", "compile_selftest")
load("base.star", "base")
load("build_system.star", "build_system")
load("own_rocblas.star", "own_rocblas")
load("rocm.star", "rocm")

# The image's check follows libraries, and not single functions.
_FITS_MIOPEN = "ldd -r /opt/rocm/lib/libMIOpen.so > /tmp/needs 2>&1; ! grep -E 'undefined|not found' /tmp/needs"

def selftest(arch):
    """`rocm-selftest`, a program that tries HIP and rocBLAS on the GPU."""
    if setting("pytorch_version", ""):
        root = [build_system().root]
        return compile_selftest(arch, root, compiler_cache = compilers(root))

    own, ccache = own_rocblas(arch), once(_ccache)
    return compile_selftest(
        arch,
        base = [rocm().root] + own + ccache,
        before = {"fits-miopen": _FITS_MIOPEN} if own else {},
        compiler_cache = compilers([rocm().root] + ccache) if ccache else False,
    )

def _ccache():
    return standalone_ccache(base())
