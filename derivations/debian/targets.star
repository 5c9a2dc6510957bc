"""The targets of the tracks that take ROCm from Debian."""

load("base.star", "base")
load("final.star", "final")
load("rocblas.star", "rocblas")
load("rocm.star", "rocm_for")
load("rocrand.star", "rocrand")
load("selftest.star", "selftest")
load("superbench.star", "superbench")

def debian_targets():
    targets = {"base": lambda: base().root, "rocm": rocm_for, "selftest": selftest, "final": final, "superbench": superbench}
    if setting("rocblas_arches", []):
        targets |= {"rocblas": rocblas, "rocrand": rocrand}
    return targets
