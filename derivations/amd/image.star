"""What AMD's tracks give the image: AMD's ROCm, our MIGraphX, and AMD's PyTorch or ours."""

load("../components/final.star", "build_final")
load("../python_base.star", "python_base")
load("../rocm_base.star", "rocm_base")
load("arches.star", "has_hipblaslt_kernels", "has_old_arch")
load("migraphx_source.star", "migraphx")
load("ort_source.star", "ort", "ort_requirements")
load("own_rocblas.star", "replace_rocblas")
load("pins.star", "pins")
load("selftest.star", "selftest")
load("tags.star", "tags")
load("torch_venv.star", "torch_venv")
load("torch_wheels.star", "pytorch")
load("venv.star", "venv_python")

_ADD_MIGRAPHX = """
cd /opt/rocm/core/
rm -rf include/migraphx lib/cmake/migraphx lib/libmigraphx* lib/migraphx*
cp -a /in/migraphx/opt/rocm/. .
ln -sf core/migraphx-version.txt /opt/rocm/
ldconfig
rm -f /var/cache/ldconfig/aux-cache
"""

def final(arch):
    """The image: ROCm, MIGraphX, ONNX Runtime and PyTorch, all for the GPU."""
    layers = once(_shared_layers) + [for_arch(rocm_base().root, arch, shared = False)]
    return build_final(arch, struct(
        layers = layers,
        components = {"HIP": "gpu", "MIOpen": "gpu"} | ({"hipBLASLt": "gpu"} if has_hipblaslt_kernels(arch) else {}),
        rocblas = replace_rocblas(arch, layers),
        selftest = selftest(arch),
        migraphx = struct(inputs = {"migraphx": migraphx(arch)}, phases = {"migraphx": _ADD_MIGRAPHX}, modules = ["migraphx"]),
        python = once(venv_python),
        ort = {"ort-run": ort_requirements(), "ort": ort(arch)},
        torch = torch_venv(arch),
        is_torch_prebuilt = pytorch(arch).is_prebuilt,
        prefers_hipblaslt = not has_old_arch(arch),
        env = rocm_base().env | {"PYTHONPATH": "/opt/rocm/lib"},
        tags = tags(arch),
        description = "ROCm {} with MIGraphX, ONNX Runtime and PyTorch".format(pins().rocm or "nightly"),
        notes = [],
    ))

def _shared_layers():
    return [for_arch(layer, None) for layer in rocm_base().layers] + python_base().layers
