"""`rocm-selftest`, against the rocBLAS that the image will have."""

load("../ccache.star", "compilers")
load("../selftest.star", "compile_selftest")
load("own_rocblas.star", "own_rocblas")
load("parts.star", "libraries")
load("toolchain.star", "BUILD_FLAGS", "REGISTER_LIBRARIES", "toolchain")

def selftest(arch):
    """`rocm-selftest`, a program that tries HIP and rocBLAS on the GPU."""
    base = toolchain() + [libraries()] + own_rocblas(arch)
    return compile_selftest(arch, base, {"libraries": REGISTER_LIBRARIES}, BUILD_FLAGS, compilers(base))
