"""The benchmarks of rocBLAS, hipBLASLt and RCCL, against the base's own libraries."""

load("../amd/parts.star", "libraries")
load("../ccache.star", "compilers")
load("../helpers.star", "cmake")
load("openmpi.star", "openmpi")
load("sources.star", "rocm_files")
load("toolchain.star", "HIP_OPTIONS", "SB_HOME", "TOOL_FLAGS", "build_tools")

_ROCBLAS = {
    "BLA_VENDOR": "OpenBLAS",
    "BUILD_CLIENTS_BENCHMARKS": "ON",
    "BUILD_FORTRAN_CLIENTS": "OFF",
    "LINK_BLIS": "OFF",
    "ROCBLAS_LIBRARY_DIR": "/opt/rocm",
    "SKIP_LIBRARY": "ON",
}

# It has no build of the clients alone. The host library is made to link against, and left behind.
_HIPBLASLT = {
    "BLA_VENDOR": "OpenBLAS",
    "BUILD_TESTING": "OFF",
    "HIPBLASLT_BUILD_TESTING": "OFF",
    "HIPBLASLT_ENABLE_BLIS": "OFF",
    "HIPBLASLT_ENABLE_SAMPLES": "OFF",
    # The kernels take hours, and some 70 GB.
    "HIPBLASLT_ENABLE_DEVICE": "OFF",
    # These two download what they need.
    "HIPBLASLT_BUNDLE_PYTHON_DEPS": "OFF",
    "HIPBLASLT_ENABLE_ROCROLLER": "OFF",
}

def rocblas_bench(arch):
    code = rocm_files("rocm-libraries", ["cmake", "projects/rocblas"])
    return _client("rocblas-bench", arch, code, _one_program("projects/rocblas", _ROCBLAS, "clients/staging/rocblas-bench"))

def hipblaslt_bench(arch):
    code = rocm_files("rocm-libraries", ["cmake", "projects/hipblaslt", "shared"])
    return _client("hipblaslt-bench", arch, code, _one_program("projects/hipblaslt", _HIPBLASLT, "clients/hipblaslt-bench"))

def rccl_tests(arch):
    phases = cmake(HIP_OPTIONS | {"USE_MPI": "ON"}, source = "projects/rccl-tests", prefix = SB_HOME)
    return _client("rccl-tests", arch, rocm_files("rocm-systems", ["projects/rccl-tests"]), phases, uses = [openmpi()])

def _one_program(source, options, path):
    """Phases that make the program at `path` of the build folder, and no other."""
    phases = cmake(HIP_OPTIONS | options, source = source)
    return phases | {
        "build": "{} --target {}".format(phases["build"], path.split("/")[-1]),
        "install": 'install -D --target-directory "/out$SB_MICRO_PATH/bin" /tmp/build/' + path,
    }

def _client(name, arch, code, phases, uses = []):
    base = build_tools() + [libraries()] + uses
    return derivation(
        name = name,
        base = base,
        compiler_cache = compilers(base),
        src = code,
        arch = arch,
        flags = TOOL_FLAGS,
        run = phases,
        memory_per_job = "4G",
        resumable = True,
    )
