"""`rocm-selftest`, against the rocBLAS that the image will have."""

load("../selftest.star", "compile_selftest")
load("own_rocblas.star", "own_rocblas")
load("rocm.star", "rocm")

# The image's check follows libraries, and not single functions.
_FITS_MIOPEN = "ldd -r /opt/rocm/lib/libMIOpen.so > /tmp/needs 2>&1; ! grep -E 'undefined|not found' /tmp/needs"

def selftest(arch):
    own = own_rocblas(arch)
    return compile_selftest(arch, base = [rocm().root] + own, before = {"fits-miopen": _FITS_MIOPEN} if own else {})
