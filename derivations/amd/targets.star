"""The targets of the tracks that take ROCm from AMD."""

load("../components/llama_cpp.star", "llama_cpp")
load("../jax.star", "jax", "jax_wheels")
load("../python_base.star", "python_base_image")
load("../rocm_base.star", "rocm_base_image")
load("../superbench.star", "superbench")
load("companions.star", "torchaudio", "torchvision")
load("image.star", "final")
load("migraphx_source.star", "migraphx")
load("ort_source.star", "ort")
load("own_rocblas.star", "rocblas")
load("selftest.star", "selftest")
load("torch_wheels.star", "pytorch_wheels")

def amd_targets():
    return {
        "rocm-base": rocm_base_image,
        "python-base": python_base_image,
        "rocblas": rocblas,
        "migraphx": migraphx,
        "ort": ort,
        "pytorch": pytorch_wheels,
        "torchvision": torchvision,
        "torchaudio": torchaudio,
        "selftest": selftest,
        "final": final,
        "jax-wheels": jax_wheels,
        "jax": jax,
        "llama-cpp": llama_cpp,
        "superbench": superbench,
    }
