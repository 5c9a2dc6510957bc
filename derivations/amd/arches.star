"""What depends on the GPUs of a build. An `arch` may be several, as `gfx942;gfx950`."""

load("../components/rocblas.star", "OLD_ARCHES")

def has_old_arch(arch):
    """Whether it needs a rocBLAS of its own, and must do without hipBLASLt and composable_kernel."""
    return any([it in OLD_ARCHES for it in arch.split(";")])

def has_hipblaslt_kernels(arch):
    return not has_old_arch(arch) and "gfx101" not in arch and "gfx103" not in arch
