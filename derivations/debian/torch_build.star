"""What Debian gives PyTorch's build: its source package, and libraries in place of the submodules that it drops."""

load("../apt.star", "install")
load("../components/pytorch.star", "build_pytorch")
load("build_system.star", "BUILD_FLAGS", "SAME_CXX_LIBRARY", "build_system")
load("source.star", "patched_source")

_PACKAGES = [
    "libcpp-httplib-dev",
    "libcpuinfo-dev",
    "libeigen3-dev",
    "libflatbuffers-dev",
    "libfmt-dev",
    "libfp16-dev",
    "libfxdiv-dev",
    "libnuma-dev",
    "libonnx-dev",
    "libopenblas-dev",
    "libprotobuf-dev",
    "libprotoc-dev",
    "libpsimd-dev",
    "libpthreadpool-dev",
    "libsleef-dev",
    "nlohmann-json3-dev",
    "pybind11-dev",
    "python3-pybind11",
    "python3-requests",
    "python3-typing-extensions",
    "python3-yaml",
]

_FLAGS = BUILD_FLAGS | {
    "ONNX_NAMESPACE": "onnx",
    "USE_SYSTEM_LIBS": "1",
    # Debian's source lacks what these need.
    "USE_FBGEMM": "0",
    "USE_FLASH_ATTENTION": "0",
    "USE_ITT": "0",
    "USE_MEM_EFF_ATTENTION": "0",
    "USE_ROCM_CK_GEMM": "0",
    # Its ROCm 6.4 has no roctracer library and no RCCL.
    "USE_KINETO": "0",
    "USE_NCCL": "0",
    # Trixie has no MAGMA for this ROCm.
    "USE_MAGMA": "0",
    # These are tuned for phones.
    "USE_PYTORCH_QNNPACK": "0",
    "USE_XNNPACK": "0",
}

# Without the track's patches the build would stop at Composable Kernel, hours later.
_CHECK_PATCHES = """
if ! grep -q USE_ROCM_CK_GEMM aten/src/ATen/CMakeLists.txt; then
    echo 'the project lacks the patches in patches/pytorch/{}: `rdrv init` writes those of 2.6.0+dfsg' >&2
    exit 1
fi
"""

# The header in the source is for another version of FlatBuffers.
_FLATBUFFERS = """
cd torch/csrc/jit/serialization
flatc --cpp --gen-mutable --scoped-enums mobile_bytecode.fbs
"""

def torch_tools():
    """The system in which PyTorch is compiled."""
    return once(_tools)

def _tools():
    return install(name = "pytorch-tools", on = build_system(), packages = _PACKAGES)

def torch_wheel(arch):
    """PyTorch's wheel, compiled with HIP."""
    source = once(patched_source, "pytorch", "pytorch_version")
    return build_pytorch(arch, struct(
        base = [torch_tools().root],
        inputs = {},
        flags = _FLAGS,
        src = source.src,
        version = source.version.split("+")[0],
        patches = source.version,
        prepare = {"check-patches": _CHECK_PATCHES.format(source.version), "flatbuffers": _FLATBUFFERS},
        environment = SAME_CXX_LIBRARY,
    ))
