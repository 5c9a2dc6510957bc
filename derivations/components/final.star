"""How the image with MIGraphX, ONNX Runtime and PyTorch on the GPU is put together and checked."""

load("../helpers.star", "SYSTEM_PATH")
load("venv.star", "ORT_VENV", "TORCH_VENV", "fill_venv")

_CONSTRAINTS = "/opt/pip-constraints.txt"
_ON_GPU = {name: "gpu" for name in ["rocBLAS", "rocm-selftest", "MIGraphX", "ONNX Runtime", "PyTorch", "torchvision"]}

# No index has these versions, so an install that would replace one of the wheels fails instead.
_CONSTRAIN = r"""
for venv in "$VIRTUAL_ENV" "$VIRTUAL_ENV_TORCH"; do uv pip freeze --no-cache --python "$venv"; done |
    grep -E '^(amd-.*|onnxruntime.*|rocm|rocm-sdk-.*|torch|torchaudio|torchvision|triton)==' |
    sort -u > "$PIP_CONSTRAINT"
"""

_CHECK_ORT = """
python3 -B -c '
import {}
providers = onnxruntime.get_available_providers()
assert "MIGraphXExecutionProvider" in providers, providers'
"""

_CHECK_TORCH = """
"$VIRTUAL_ENV_TORCH/bin/python3" -B -c '
import torch, torchaudio, torchvision
assert torch.version.hip, "torch has no ROCm support"
kernels = torch._C._dispatch_dump("torchvision::nms").splitlines()
assert any(line.startswith("CUDA:") for line in kernels), "torchvision has no GPU kernels"'"""

_BLAME_WHEELS = """ || {
    echo "if one of AMD's wheels is at fault, build it instead, as with --set from_source=torchvision" >&2
    exit 1
}
"""

_TORCH_APART = "PyTorch is in {} alone: AMD's wheels bring a ROCm of their own.".format(TORCH_VENV)

def build_final(arch, platform):
    """The image. `platform` is a struct of:

    - `layers`: the system with ROCm and Python; `components`: what they must have, as for `image`;
    - `rocblas`: layers that replace their rocBLAS, if any; `selftest`: the tree of `rocm-selftest`;
    - `migraphx`: `inputs`, `phases` and Python `modules` that add it, where `layers` lack it;
    - `python`, as in `venv.star`; `ort`: a dict of trees with its wheels and what they need;
    - `torch`: a `torch_environment`; `is_torch_prebuilt`: whether its wheels bring their own ROCm;
    - `prefers_hipblaslt`: whether PyTorch should use that library;
    - `env`, `tags`, `description` and `notes`, for the image.
    """
    env = platform.env | {
        "PATH": "{}/bin:{}".format(ORT_VENV, platform.env.get("PATH", SYSTEM_PATH)),
        "PIP_CONSTRAINT": _CONSTRAINTS,
        "UV_CONSTRAINT": _CONSTRAINTS,
        "UV_NO_CACHE": "1",
        "VIRTUAL_ENV": ORT_VENV,
        "VIRTUAL_ENV_TORCH": TORCH_VENV,
    }
    layers = platform.layers + platform.rocblas + platform.torch.layers
    return image(
        name = "final",
        arch = arch,
        # What changes most often comes last, so that registries and hosts keep the rest once.
        layers = layers + [platform.selftest, _assembly(arch, platform, layers, env)],
        env = env | {"ROCM_ARCH": arch, "TORCH_BLAS_PREFER_HIPBLASLT": "1" if platform.prefers_hipblaslt else "0"},
        components = _ON_GPU | platform.components,
        checks = [_check_base(arch, platform)],
        cmd = ["/bin/bash"],
        tags = platform.tags,
        labels = {"org.opencontainers.image.description": platform.description, "rdrv.selftest": "rocm-selftest"},
        notes = platform.notes + ([_TORCH_APART] if platform.is_torch_prebuilt else []),
    )

def _check_base(arch, platform):
    """Checks the ROCm layers by themselves, so that a bad base fails before the long compiles start."""
    layers, components = platform.layers, platform.components
    if not platform.rocblas:
        layers, components = layers + [platform.selftest], {"rocBLAS": "gpu", "rocm-selftest": "gpu"} | components
    return inspect(name = "final-base", layers = layers, arch = arch, env = platform.env, components = components)

def _assembly(arch, platform, below, env):
    """The last layer: /opt/venv, checked in the image that it completes."""

    # AMD's wheels bring a second LLVM, and a process that loads both aborts. So only a torch that
    # was built against /opt/rocm may be importable beside ONNX Runtime.
    is_merged = not platform.is_torch_prebuilt
    inputs = {"common": platform.python.common} | (platform.torch.inputs if is_merged else {}) | platform.ort
    modules = (["torch"] if is_merged else []) + platform.migraphx.modules + ["onnxruntime"]
    return derivation(
        name = "final-assembly",
        base = below,
        inputs = inputs | platform.migraphx.inputs,
        arch = arch,
        capture = "/",
        flags = env,
        run = platform.migraphx.phases | {
            "venv": ': > "$PIP_CONSTRAINT"' + fill_venv(platform.python.program, ORT_VENV, inputs),
            "constraints": _CONSTRAIN,
            "check-ort": _CHECK_ORT.format(", ".join(modules)),
            "check-torch": _CHECK_TORCH + ("" if is_merged else _BLAME_WHEELS),
        },
    )
