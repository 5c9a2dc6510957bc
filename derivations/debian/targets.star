"""The targets of the tracks that take ROCm from Debian."""

load("../components/llama_cpp.star", "llama_cpp")
load("base.star", "base")
load("companions.star", "torchaudio_wheel", "torchvision_wheel")
load("cpu_image.star", "cpu_image")
load("gpu_image.star", "gpu_image")
load("ort_build.star", "ort_wheel")
load("own_rocblas.star", "rocblas")
load("rocm.star", "rocm_for")
load("rocrand.star", "rocrand")
load("selftest.star", "selftest")
load("superbench.star", "superbench")
load("torch_build.star", "torch_wheel")

def _base():
    """A minimal Debian, as a root file system."""
    return base().root

def debian_targets():
    targets = {"base": _base, "rocm": rocm_for, "selftest": selftest}

    # A track that names a version compiles PyTorch and ONNX Runtime for the GPU.
    if setting("pytorch_version", ""):
        wheels = {"ort": ort_wheel, "pytorch": torch_wheel, "torchvision": torchvision_wheel, "torchaudio": torchaudio_wheel}
        return targets | wheels | {"final": gpu_image}
    targets |= {"final": cpu_image, "llama-cpp": llama_cpp, "superbench": superbench}
    if setting("rocblas_arches", []):
        targets |= {"rocblas": rocblas, "rocrand": rocrand}
    return targets
