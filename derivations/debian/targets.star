"""The targets of the tracks that take ROCm from Debian."""

load("base.star", "base")
load("final.star", "final")
load("own_rocblas.star", "rocblas")
load("rocm.star", "rocm_for")
load("rocrand.star", "rocrand")
load("selftest.star", "selftest")
load("superbench.star", "superbench")
load("torch_build.star", "torch_wheel")

def debian_targets():
    if setting("pytorch_version", ""):
        return {"base": lambda: base().root, "rocm": rocm_for, "selftest": selftest, "pytorch": torch_wheel}
    targets = {"base": lambda: base().root, "rocm": rocm_for, "selftest": selftest, "final": final, "superbench": superbench}
    if setting("rocblas_arches", []):
        targets |= {"rocblas": rocblas, "rocrand": rocrand}
    return targets
