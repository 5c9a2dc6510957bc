"""The image's last layer: MIGraphX and /opt/venv, checked in the image that they complete."""

load("migraphx_source.star", "migraphx")
load("ort_source.star", "ort", "ort_requirements")
load("torch_wheels.star", "pytorch")
load("venv.star", "ORT_VENV", "common_wheels", "fill")

_ADD_MIGRAPHX = """
cd /opt/rocm/core/
rm -rf include/migraphx lib/cmake/migraphx lib/libmigraphx* lib/migraphx*
cp -a /in/migraphx/opt/rocm/. .
ln -sf core/migraphx-version.txt /opt/rocm/
ldconfig
rm -f /var/cache/ldconfig/aux-cache
"""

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
assert any(line.startswith("CUDA:") for line in kernels), "torchvision has no GPU kernels"' || {
    echo "if one of AMD's wheels is at fault, build it instead, as with --set from_source=torchvision" >&2
    exit 1
}
"""

def assembly(arch, below, env, torch_wheels):
    """`below` and `env` are the image's other layers and its variables."""

    # AMD's wheels bring a second LLVM, and a process that loads both aborts. So only a torch that
    # was built against /opt/rocm may be importable beside ONNX Runtime.
    is_merged = not pytorch(arch).is_prebuilt
    inputs = {"common": common_wheels()} | (torch_wheels if is_merged else {})
    inputs |= {"ort-run": ort_requirements(), "ort": ort(arch)}
    return derivation(
        name = "final-assembly",
        base = below,
        inputs = inputs | {"migraphx": migraphx(arch)},
        arch = arch,
        capture = "/",
        flags = env,
        run = {
            "migraphx": _ADD_MIGRAPHX,
            "venv": ': > "$PIP_CONSTRAINT"' + fill(ORT_VENV, inputs),
            "constraints": _CONSTRAIN,
            "check-ort": _CHECK_ORT.format(("torch, " if is_merged else "") + "migraphx, onnxruntime"),
            "check-torch": _CHECK_TORCH,
        },
    )
