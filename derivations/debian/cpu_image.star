"""The image with Debian's own ONNX Runtime and PyTorch, which run on the CPU."""

load("../components/venv.star", "ORT_VENV", "TORCH_VENV")
load("../helpers.star", "SYSTEM_PATH")
load("base.star", "base")
load("own_rocblas.star", "own_rocblas", "tensile")
load("packaged.star", "has_migraphx", "migraphx", "ort", "pytorch")
load("rocm.star", "has_hipblaslt", "kernels", "rocm")
load("selftest.star", "selftest")

_TRIXIE_ARCHES = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx1010", "gfx1030", "gfx1100", "gfx1101", "gfx1102"]

_WITHOUT_TENSILE = [
    "rocBLAS is built without Tensile, whose source the mirror did not serve: matrix products",
    "use its plain kernels, not tuned ones. Where the mirror has it, lock it with:",
    "  rdrv update rocblas-tensile --track debian-6.4",
]

def cpu_image(arch):
    """The image: ROCm for the GPU, with ONNX Runtime and PyTorch for the CPU."""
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
            "PATH": "{}/bin:{}:/opt/rocm/bin".format(ORT_VENV, SYSTEM_PATH),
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
        notes = (_WITHOUT_TENSILE if own and not tensile() else []) + _for_gpu(arch),
    )

def _for_gpu(arch):
    track = "trixie" if all([it in _TRIXIE_ARCHES for it in arch.split(";")]) else "release"
    return [
        "For PyTorch and ONNX Runtime on the GPU:" if track == "trixie" else
        "For PyTorch on the GPU, `trixie` lacks this arch. Try AMD's ROCm, on a track that has only been tested against mocks:",
        "  rdrv realise final.{} --track {}".format(arch.replace(";", "+"), track),
    ]
