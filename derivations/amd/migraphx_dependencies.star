"""What MIGraphX pins in `requirements.txt`, each built in a step that all arches share."""

load("../ccache.star", "compilers")
load("../helpers.star", "cmake", "with_deep_stack")
load("cget.star", "cget_packages")
load("parts.star", "compiler", "hip")
load("toolchain.star", "BUILD_FLAGS", "toolchain")
load("upstream.star", "github", "pin_file")

_PREFIX = "/opt/deps"

CMAKE_OPTIONS = {
    "BUILD_TESTING": "OFF",
    "CMAKE_CXX_COMPILER": "/opt/rocm/llvm/bin/clang++",
    "CMAKE_C_COMPILER": "/opt/rocm/llvm/bin/clang",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_PREFIX_PATH": _PREFIX + ";/opt/rocm",
}

# What rbuild sets so that a build finds the packages before it.
DEPENDENCY_FLAGS = BUILD_FLAGS | {
    "CXXFLAGS": "-isystem {}/include".format(_PREFIX),
    "PATH": "{}/bin:{}".format(_PREFIX, BUILD_FLAGS["PATH"]),
    "PKG_CONFIG_PATH": "{0}/lib/pkgconfig:{0}/share/pkgconfig".format(_PREFIX),
}

# rbuild shows each package all earlier ones. Showing only these keeps a new protobuf from rebuilding
# LLVM. A package that is not listed gets all earlier ones, and HIP.
_NEEDS = {
    "abseil-cpp": [],
    "composable_kernel": ["rocm-cmake"],
    "eigen": [],
    "json": [],
    "msgpack-c": [],
    "protobuf": ["abseil-cpp"],
    "pybind11": [],
    "rocMLIR": ["pybind11", "rocm-cmake"],
    "rocm-cmake": [],
    "rocmlirTriton": ["pybind11", "rocm-cmake"],
    "sqlite3": [],
}

# Each of these holds an LLVM, and links HIP and HSA to ask about the GPU. The options leave out the tools that run kernels.
_LLVM_PACKAGES = ["rocMLIR", "rocmlirTriton"]
_LLVM_OPTIONS = {
    "MLIR_ENABLE_ROCM_RUNNER": "OFF",
    "MLIR_INCLUDE_TESTS": "OFF",
    "ROCMLIR_BUILD_TUNING_DRIVER": "OFF",
    "ROCMLIR_ENABLE_NATIVE_ARCH": "OFF",
}

# Older branches do not pin rocm-cmake, yet need a newer one than ROCm has.
_ROCM_CMAKE = "ROCm/rocm-cmake@develop\n"

_HEADERS_ONLY = """
mkdir -p /out{prefix}/include
cp -a {folder}/. /out{prefix}/include
"""

def dependencies(pin_files):
    """Trees under /opt/deps, by name. `pin_files` holds MIGraphX's `requirements.txt` and `rbuild.ini`."""
    text = pin_file(pin_files, "requirements.txt")
    if not find_all(r"(?m)^\S+/rocm-cmake\b", text):
        text = _ROCM_CMAKE + text
    built = {}
    for package in cget_packages(text, lambda: _recipes(pin_files)):
        needs = [built[name] for name in _NEEDS.get(package.name, built) if name in built]
        built[package.name] = _build(package, needs)
    return built

def _recipes(pin_files):
    refs = find_all(r"/rocm-recipes@(\S+)", pin_file(pin_files, "rbuild.ini"))
    return git(github("ROCm/rocm-recipes"), refs[0] if refs else "HEAD", paths = ["recipes"])

def _build(package, needs):
    is_llvm = package.name in _LLVM_PACKAGES
    options = CMAKE_OPTIONS | {"CMAKE_POSITION_INDEPENDENT_CODE": "ON"}
    options |= (_LLVM_OPTIONS if is_llvm else {}) | package.defines
    inputs = {}
    if package.cmake == None:
        phases = cmake(options, prefix = _PREFIX)
    elif package.cmake == "subdir":
        phases = cmake(options, source = options.get("CMAKE_DIR", "cmake"), prefix = _PREFIX)
    elif package.cmake == "header":
        phases = {"install": _HEADERS_ONLY.format(prefix = _PREFIX, folder = options.get("INCLUDE_DIR", "include"))}
    elif type(package.cmake) == "string":
        fail("MIGraphX builds {} with `-X {}`, which this recipe does not know".format(package.name, package.cmake))
    else:
        inputs = {"recipe": package.cmake}
        phases = {"recipe": "cp /in/recipe/build.cmake CMakeLists.txt"} | cmake(options, prefix = _PREFIX)
    base = toolchain() + [compiler() if package.name in _NEEDS and not is_llvm else hip()] + needs
    return derivation(
        name = package.name,
        base = base,
        compiler_cache = compilers(base),
        src = package.source,
        inputs = inputs,
        flags = DEPENDENCY_FLAGS,
        run = {name: with_deep_stack(script) for name, script in phases.items()},
        memory_per_job = "4G" if is_llvm else "1G",
        disk = "10G" if is_llvm else None,
        resumable = is_llvm,
    )
