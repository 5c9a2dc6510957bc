"""Where SuperBench's tools are compiled, and where they go."""

load("../amd/toolchain.star", "BUILD_FLAGS", "toolchain")

SB_HOME = "/opt/superbench"
MPI_HOME = "/usr/local/mpi"

# The image has these too. Unlike the libraries' own packages, they keep their names when Ubuntu moves.
LIBRARIES = [
    "libaio-dev",
    "libboost-program-options-dev",
    "libibumad-dev",
    "libibverbs-dev",
    "liblzma-dev",
    "libnuma-dev",
    "libopenblas-dev",
    "libpci-dev",
    "librdmacm-dev",
    "zlib1g-dev",
]

_TOOLS = ["autoconf", "automake", "gfortran", "libdrm-dev", "libgtest-dev", "libmsgpack-cxx-dev", "libtool", "make"]

# SuperBench starts its tools through sudo, ssh and mpirun, which drop LD_LIBRARY_PATH.
_RUN_PATH = [MPI_HOME + "/lib"] + ["/opt/rocm/lib" + it for it in ["", "/llvm/lib", "/host-math/lib", "/rocm_sysdeps/lib"]]

TOOL_FLAGS = BUILD_FLAGS | {
    "HIP_PATH": "/opt/rocm",
    "LDFLAGS": "-Wl,-rpath," + ":".join(_RUN_PATH),
    "MPI_HOME": MPI_HOME,
    "PATH": "{}:{}/bin".format(BUILD_FLAGS["PATH"], MPI_HOME),
    "SB_MICRO_PATH": SB_HOME,
}

HIP_OPTIONS = {
    "CMAKE_CXX_COMPILER": "/opt/rocm/bin/amdclang++",
    "CMAKE_C_COMPILER": "/opt/rocm/bin/amdclang",
    "CMAKE_PREFIX_PATH": "/opt/rocm;" + MPI_HOME,
    # CMake would add the build folder to the run path above.
    "CMAKE_SKIP_RPATH": "ON",
    "GPU_TARGETS": "$ARCH",
    "ROCM_PATH": "/opt/rocm",
}

def build_tools():
    """Trees for a `base`, without ROCm."""
    return toolchain("superbench-tools", LIBRARIES + _TOOLS)
