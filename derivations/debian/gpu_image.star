"""What Debian gives the image whose PyTorch and ONNX Runtime are compiled: ROCm, MIGraphX, Python and libraries."""

load("../apt.star", "install")
load("../components/final.star", "build_final")
load("../components/pytorch.star", "RUN_REQUIREMENTS")
load("../components/venv.star", "UNPACK_UV", "common_wheels_for", "requirements", "torch_environment")
load("../helpers.star", "SYSTEM_PATH")
load("base.star", "base")
load("companions.star", "torchaudio_wheel", "torchvision_wheel")
load("ort_build.star", "ort_wheel")
load("packaged.star", "has_migraphx")
load("rocm.star", "LINK_FILES", "has_hipblaslt", "kernels", "rocm")
load("selftest.star", "selftest")
load("torch_build.star", "torch_wheel")

# What the wheels load, and the headers that compiling an extension of PyTorch takes.
_PACKAGES = [
    "ca-certificates",
    "g++",
    "libabsl20240722",
    "libcpp-httplib0.18",
    "libcpuinfo0",
    "libfmt-dev",
    "libgomp1",
    "libjpeg62-turbo",
    "libmigraphx-c3",
    "libnuma1",
    "libonnx1t64",
    "libopenblas0",
    "libpng16-16t64",
    "libprotobuf-lite32t64",
    "libprotobuf32t64",
    "libpthreadpool0",
    "libre2-11",
    "libsleef-dev",
    "libwebp7",
    "migraphx",
    "pybind11-dev",
    "python3-dev",
]

# PyTorch loads these, and would stop at its first call into one that lacks the arch.
_ON_GPU = ["HIP", "MIOpen", "rocFFT", "rocRAND", "rocSOLVER", "rocSPARSE"]

_WITHOUT_MIGRAPHX = "Debian's MIGraphX has no precompiled kernels for this arch: ONNX Runtime cannot run argmax, topk and the like on it."
_WITHOUT_HIPBLASLT = "Debian's hipBLASLt has no kernels for this arch: PyTorch uses rocBLAS in its place."

def gpu_image(arch):
    """The image: ROCm, MIGraphX, ONNX Runtime and PyTorch, all for the GPU."""
    shared = once(_shared)
    own = {"torch": torch_wheel(arch), "torchvision": torchvision_wheel(arch), "torchaudio": torchaudio_wheel(arch)}
    served = {"MIGraphX": has_migraphx(arch), "hipBLASLt": has_hipblaslt(arch)}
    return build_final(arch, struct(
        layers = shared.layers + [kernels(arch)],
        components = {name: "gpu" for name in _ON_GPU} | {name: "gpu" if it else "cpu" for name, it in served.items()},
        rocblas = [],
        selftest = selftest(arch),
        migraphx = struct(inputs = {}, phases = {}, modules = []),
        python = shared.python,
        ort = {"ort-run": shared.ort_needs, "ort": ort_wheel(arch)},
        torch = torch_environment(arch, shared.python, shared.torch_needs, own),
        is_torch_prebuilt = False,
        prefers_hipblaslt = served["hipBLASLt"],
        env = {
            "LANG": "C.UTF-8",
            "PATH": SYSTEM_PATH + ":/opt/rocm/bin",
            "ROCM_PATH": "/opt/rocm",
        },
        tags = ["{}-rocm{}-{}".format(setting("debian_suite"), setting("rocm_version"), arch.replace(";", "-"))],
        description = "ROCm {} with MIGraphX, ONNX Runtime and PyTorch".format(setting("rocm_version")),
        notes = ([] if served["MIGraphX"] else [_WITHOUT_MIGRAPHX]) + ([] if served["hipBLASLt"] else [_WITHOUT_HIPBLASLT]),
    ))

def _shared():
    version = setting("debian_python")
    libraries = install(name = "libraries", on = rocm(), packages = _PACKAGES, after = {"link": LINK_FILES})
    uv = derivation(
        name = "uv",
        base = libraries.root,
        inputs = {"uv": wheels(name = "uv", requirements = ["uv"], python = version)},
        run = "mkdir -p /out/usr/local/bin" + UNPACK_UV.format("python3"),
    )
    common = common_wheels_for(version)

    # This PyTorch does not work with a later SymPy.
    torch_needs = wheels(name = "pytorch-run", requirements = RUN_REQUIREMENTS + ["pillow", "sympy<1.14"], on = common)
    of_ort = requirements(read(debian_source("onnxruntime", setting("debian_suite")), "requirements.txt"))
    return struct(
        layers = [base().layer, rocm().layer, libraries.layer, uv],
        python = struct(program = "/usr/bin/python" + version, base = [libraries.root, uv], common = common),
        torch_needs = torch_needs,
        ort_needs = wheels(name = "ort-run", requirements = of_ort, on = torch_needs),
    )
