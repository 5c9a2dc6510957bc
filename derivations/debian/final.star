"""The image: ROCm, ONNX Runtime and PyTorch for one arch."""

load("base.star", "base")
load("own_rocblas.star", "own_rocblas", "tensile")
load("packaged.star", "ORT_VENV", "TORCH_VENV", "has_migraphx", "migraphx", "ort", "pytorch")
load("rocm.star", "has_hipblaslt", "kernels", "rocm")
load("selftest.star", "selftest")

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_WITHOUT_TENSILE = [
    "rocBLAS is built without Tensile, whose source the mirror did not serve: matrix products",
    "use its plain kernels, not tuned ones. Where the mirror has it, lock it with:",
    "  rdrv update rocblas-tensile --track debian-6.4",
]

def final(arch):
    version = setting("rocm_version")
    components = {name: "gpu" for name in ["HIP", "rocBLAS", "MIOpen", "rocm-selftest"]}
    components |= {name: "cpu" for name in ["ONNX Runtime", "PyTorch", "torchvision", "torchaudio"]}
    components["hipBLASLt"] = "gpu" if has_hipblaslt(arch) else "cpu"
    if has_migraphx(arch):
        components["MIGraphX"] = "gpu"
    own = own_rocblas(arch)
    return image(
        name = "final",
        arch = arch,
        # What depends on the arch comes last, so that registries and hosts keep the rest once.
        layers = [base().layer, rocm().layer, ort().layer, pytorch().layer] +
                 ([migraphx().layer] if has_migraphx(arch) else []) +
                 [kernels(arch)] + own + [selftest(arch)],
        env = {
            "LANG": "C.UTF-8",
            "PATH": "{}/bin:{}:/opt/rocm/bin".format(ORT_VENV, _SYSTEM_PATH),
            "ROCM_ARCH": arch,
            "VIRTUAL_ENV": ORT_VENV,
            "VIRTUAL_ENV_TORCH": TORCH_VENV,
        },
        components = components,
        cmd = ["/bin/bash"],
        # Never `latest-<arch>`: users of that tag expect PyTorch and ONNX Runtime on the GPU.
        tags = ["debian-rocm{}-{}".format(version, arch.replace(";", "-"))],
        labels = {
            "org.opencontainers.image.description": "ROCm {} on Debian {}".format(version, setting("debian_suite")),
            "rdrv.selftest": "rocm-selftest",
        },
        notes = (_WITHOUT_TENSILE if own and not tensile() else []) + [
            "PyTorch on the GPU needs the release track:",
            "  rdrv realise final.{} --track release".format(arch.replace(";", "+")),
        ],
    )
