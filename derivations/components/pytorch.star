"""How PyTorch is configured, built and checked for a GPU, on every track that compiles it."""

load("../ccache.star", "WRAP_HIPCC", "compilers")
load("../helpers.star", "local_version", "with_deep_stack")

# PyTorch computes its requirements while it builds, so there is no file to read them from.
RUN_REQUIREMENTS = ["filelock", "fsspec", "jinja2", "networkx", "setuptools<82", "sympy", "typing-extensions"]

_FLAGS = {
    "BLAS": "OpenBLAS",
    "BUILD_TEST": "0",
    "PYTORCH_BUILD_NUMBER": "1",
    "ROCM_HOME": "/opt/rocm",
    "ROCM_PATH": "/opt/rocm",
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

# Without HIP, PyTorch goes on to build for the CPU alone, for hours. Versions that scikit-build-core
# drives cannot stop after configuring, and do it in the next phase.
_CONFIGURE = """
grep -qs -e --cmake-only setup.py || exit 0
python3 setup.py build --cmake-only
if ! grep -q torch_hip build/build.ninja; then
    echo "PyTorch has not found HIP, and would have no GPU code" >&2
    exit 1
fi
"""

# This drives both setuptools and its successor, scikit-build-core. Its check would miss apt's ninja.
_BUILD = """
python3 -m build --wheel --no-isolation --skip-dependency-check --outdir /out
"""

_CHECK = """
if ! python3 -m zipfile --list /out/torch-*.whl | grep -q '^torch/lib/libtorch_hip.so '; then
    echo "the wheel has no libtorch_hip.so: PyTorch was built for the CPU alone" >&2
    exit 1
fi
"""

def build_pytorch(arch, platform):
    """A tree with its wheel. `platform` is a struct of:

    - `base`, `inputs` and `flags`: ROCm in /opt/rocm, the build tools, and what PyTorch is built against;
    - `src` and `version`: the source; `patches`: the name of its folder in patches/pytorch;
    - `prepare`: phases to run first; `environment`: lines that start the phases which run CMake.
    """
    return derivation(
        name = "pytorch",
        base = platform.base,
        compiler_cache = compilers(platform.base),
        # PyTorch generates several identical headers, and GCC skips those written in the same second as
        # another. So the preprocessor's output varies, and a second arch would compile the largest files again.
        same_headers = True,
        src = platform.src,
        patches = ["patches/pytorch/{}/*.patch".format(platform.patches)],
        inputs = platform.inputs,
        arch = arch,
        flags = _FLAGS | platform.flags | {
            "PYTORCH_BUILD_VERSION": "{}+rocm.{}".format(platform.version, local_version(arch)),
            "PYTORCH_ROCM_ARCH": arch,
        },
        run = platform.prepare | {
            "ccache": WRAP_HIPCC,
            "hipify": _HIPIFY,
            "configure": platform.environment + _CONFIGURE,
            "build": with_deep_stack(platform.environment + _BUILD),
            "check": _CHECK,
        },
        memory_per_job = "4G",
        disk = "4G",
        resumable = True,
    )
