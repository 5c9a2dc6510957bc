"""The system in which Python's GPU libraries are compiled from Debian's source packages."""

load("../apt.star", "install")
load("../ccache.star", "with_ccache")
load("rocm.star", "from_rocm_suite", "rocm")

_TOOLS = [
    "cmake",
    "flatbuffers-compiler-dev",
    "g++",
    "make",
    "ninja-build",
    "pkgconf",
    "protobuf-compiler",
    "python3-build",
    "python3-dev",
    "python3-numpy",
    "python3-packaging",
    "python3-setuptools",
    "python3-wheel",
]

# Ninja joins a jobserver from 1.13 on. ccache is the version that the other Debian tracks have.
_NEWER_TOOLS = ["ccache", "ninja-build"]

BUILD_FLAGS = {
    "HIP_PLATFORM": "amd",
    "PATH": "/opt/rocm/bin:/usr/local/bin:/usr/sbin:/usr/bin",
    "PYTHONDONTWRITEBYTECODE": "1",
    "ROCM_PATH": "/opt/rocm",
}

# Starts a phase. clang would take the newest C++ library's headers, and g++ compiles the rest with its own.
SAME_CXX_LIBRARY = """
export HIPCC_COMPILE_FLAGS_APPEND="--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")"
"""

def build_system():
    """ROCm and the build tools, as a system of `apt.star`."""
    return once(_build_system)

def _build_system():
    tools = install(name = "source-tools", on = rocm(), packages = _TOOLS, prefer = from_rocm_suite(_NEWER_TOOLS))
    return with_ccache("source-ccache", tools)
