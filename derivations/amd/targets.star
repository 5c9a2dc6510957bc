"""The targets of the tracks that take ROCm from AMD."""

load("../final.star", "final")
load("../jax.star", "jax", "jax_wheels")
load("../migraphx.star", "migraphx")
load("../ort.star", "ort")
load("../python_base.star", "python_base_image")
load("../rocblas.star", "rocblas")
load("../rocm_base.star", "rocm_base_image")
load("../superbench.star", "superbench")
load("../torchaudio.star", "torchaudio")
load("../torchvision.star", "torchvision")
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
        "superbench": superbench,
    }
