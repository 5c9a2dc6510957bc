"""PyTorch: AMD's wheels where a whole set exists, else a build against /opt/rocm."""

load("amd/aotriton.star", "USE_AOTRITON", "aotriton_inputs")
load("amd/arches.star", "has_old_arch", "local_version")
load("amd/parts.star", "libraries")
load("amd/prebuilt.star", "torch_device_wheels", "torch_host_wheels")
load("amd/tiers.star", "torch_choice")
load("amd/toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES", "toolchain", "with_deep_stack")
load("amd/torch_source.star", "torch_source")
load("amd/venv.star", "common_wheels", "fill")
load("ccache.star", "WRAP_HIPCC", "compilers")
load("rocblas.star", "own_rocblas")

# PyTorch computes its requirements while it builds, so there is no file to read them from.
_RUN_REQUIREMENTS = ["filelock", "fsspec", "jinja2", "networkx", "setuptools<82", "sympy", "typing-extensions"]

_FLAGS = BUILD_FLAGS | {
    "BLAS": "OpenBLAS",
    "BUILD_TEST": "0",
    "PYTORCH_BUILD_NUMBER": "1",
    "ROCM_HOME": "/opt/rocm",
    "ROCM_SOURCE_DIR": "/opt/rocm",
    "USE_DISTRIBUTED": "0",
    "USE_FBGEMM_GENAI": "0",
    "USE_MKLDNN": "0",
    "USE_ROCM": "1",
    "USE_ROCM_CK_SDPA": "0",
    # Left to their defaults, these two download NCCL and six.
    "USE_CUDA": "0",
    "USE_NNPACK": "0",
}

# Older versions clone NCCL whatever the options say, unless its folder exists.
_HIPIFY = """
mkdir -p third_party/nccl
python3 tools/amd_build/build_amd.py
"""

# This drives both setuptools and its successor, scikit-build-core. Its check would miss apt's ninja.
_BUILD = "python3 -m build --wheel --no-isolation --skip-dependency-check --outdir /out"

def pytorch(arch):
    """Has two trees of wheels: `own`, for this arch, and `shared`, which that needs beside `common_wheels`."""
    return once(_pytorch, arch)

def pytorch_wheels(arch):
    return stack(pytorch(arch).shared, pytorch(arch).own)

def _pytorch(arch):
    choice = torch_choice(arch)
    if choice["tier"] == "source":
        version = torch_source().version
        return struct(is_prebuilt = False, version = version, shared = once(_run_wheels), own = _build(arch))
    shared, own = torch_host_wheels(choice), torch_device_wheels(choice, arch)
    return struct(is_prebuilt = True, version = choice["version"], shared = shared, own = own)

def _run_wheels():
    return wheels(name = "pytorch-run", requirements = _RUN_REQUIREMENTS, on = common_wheels())

def torch_build_base(arch):
    """Where torch and its companions are compiled."""
    packages = ["libdrm-dev", "libjpeg-dev", "libopenblas-dev", "libpng-dev", "libwebp-dev"]
    return toolchain("pytorch-tools", packages) + [libraries()] + own_rocblas(arch)

def _build(arch):
    source = torch_source()
    base = torch_build_base(arch)
    return derivation(
        name = "pytorch",
        base = base,
        compiler_cache = compilers(base),
        src = source.code,
        inputs = {"tools": source.tools} | aotriton_inputs(source.aotriton, arch),
        arch = arch,
        flags = _FLAGS | {
            "PYTORCH_BUILD_VERSION": "{}+rocm.{}".format(source.version, local_version(arch)),
            "PYTORCH_ROCM_ARCH": arch,
            "USE_ROCM_CK_GEMM": "0" if has_old_arch(arch) else "1",
        },
        run = {
            "libraries": REGISTER_LIBRARIES,
            "ccache": WRAP_HIPCC,
            "venv": fill(BUILD_VENV, ["tools"]),
            "hipify": _HIPIFY,
            "build": with_deep_stack(USE_AOTRITON + _BUILD),
        },
        memory_per_job = "4G",
        resumable = True,
    )
