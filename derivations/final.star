"""The image: ROCm, MIGraphX, ONNX Runtime and PyTorch for one arch."""

load("amd/arches.star", "has_hipblaslt_kernels", "has_old_arch")
load("amd/assembly.star", "assembly")
load("amd/own_rocblas.star", "replace_rocblas")
load("amd/pins.star", "pins")
load("amd/selftest.star", "selftest")
load("amd/tags.star", "tags")
load("amd/torch_venv.star", "torch_venv")
load("amd/torch_wheels.star", "pytorch")
load("amd/venv.star", "ORT_VENV", "TORCH_VENV")
load("python_base.star", "python_base")
load("rocm_base.star", "rocm_base")

_CONSTRAINTS = "/opt/pip-constraints.txt"
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_GPU_COMPONENTS = ["HIP", "rocBLAS", "MIOpen", "MIGraphX", "ONNX Runtime", "PyTorch", "torchvision", "rocm-selftest"]
_TORCH_APART = "PyTorch is in {} alone: AMD's wheels bring a ROCm of their own.".format(TORCH_VENV)

def final(arch):
    shared, torch = once(_shared), torch_venv(arch)
    rocm = shared.layers + [for_arch(rocm_base().root, arch, shared = False)]
    layers = rocm + replace_rocblas(arch, rocm) + torch.layers
    on_gpu = _GPU_COMPONENTS + (["hipBLASLt"] if has_hipblaslt_kernels(arch) else [])
    return image(
        name = "final",
        arch = arch,
        # What changes most often comes last, so that registries and hosts keep the rest once.
        layers = layers + [selftest(arch), assembly(arch, layers, shared.env, torch.inputs)],
        env = shared.env | {"ROCM_ARCH": arch, "TORCH_BLAS_PREFER_HIPBLASLT": "0" if has_old_arch(arch) else "1"},
        components = {name: "gpu" for name in on_gpu},
        cmd = ["/bin/bash"],
        tags = tags(arch),
        labels = {
            "org.opencontainers.image.description": shared.description,
            "rdrv.selftest": "rocm-selftest",
        },
        notes = [_TORCH_APART] if pytorch(arch).is_prebuilt else [],
    )

def _shared():
    base = rocm_base()
    return struct(
        layers = [for_arch(layer, None) for layer in base.layers] + python_base().layers,
        description = "ROCm {} with MIGraphX, ONNX Runtime and PyTorch".format(pins().rocm or "nightly"),
        env = base.env | {
            "PATH": "{}/bin:{}".format(ORT_VENV, base.env.get("PATH", _SYSTEM_PATH)),
            "PIP_CONSTRAINT": _CONSTRAINTS,
            "PYTHONPATH": "/opt/rocm/lib",
            "UV_CONSTRAINT": _CONSTRAINTS,
            "UV_NO_CACHE": "1",
            "VIRTUAL_ENV": ORT_VENV,
            "VIRTUAL_ENV_TORCH": TORCH_VENV,
        },
    )
