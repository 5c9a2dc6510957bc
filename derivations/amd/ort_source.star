"""What AMD's tracks give ONNX Runtime's build: upstream's source, and the archives that it pins."""

load("../components/onnxruntime.star", "build_onnxruntime")
load("../components/venv.star", "requirements")
load("migraphx_source.star", "migraphx")
load("own_rocblas.star", "own_rocblas")
load("parts.star", "libraries")
load("toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES", "toolchain")
load("upstream.star", "commit_of", "github", "pin_file")
load("venv.star", "common_wheels", "fill")

_ADDRESS = github("microsoft/onnxruntime")

# Of the fifty lines of cmake/deps.txt, those that this configuration downloads.
_DOWNLOADS = [
    "abseil_cpp",
    "date",
    "dlpack",
    "eigen",
    "flatbuffers",
    "json",
    "microsoft_gsl",
    "mp11",
    "onnx",
    "protobuf",
    "pybind11",
    "pytorch_cpuinfo",
    "re2",
    "safeint",
]

_BUILD_REQUIREMENTS = ["packaging", "setuptools", "wheel"]

# `NEVER` keeps CMake from taking a library of the system's in place of a pinned one.
_DEFINES = {"FETCHCONTENT_TRY_FIND_PACKAGE_MODE": "NEVER", "onnxruntime_CMAKE_DEPS_MIRROR_DIR": "/in/mirror"}

def _sources():
    version = setting("ort_version")
    commit = commit_of(_ADDRESS, "v" + version if find_all(r"^\d+\.", version) else version)
    pin_files = git(_ADDRESS, commit, paths = ["cmake/deps.txt", "requirements.txt"])
    needs = requirements(pin_file(pin_files, "requirements.txt"))
    return struct(
        code = git(_ADDRESS, commit),
        mirror = _mirror(pin_file(pin_files, "cmake/deps.txt")),
        build_wheels = wheels(name = "ort-build", requirements = _BUILD_REQUIREMENTS, on = common_wheels()),
        run_wheels = wheels(name = "ort-run", requirements = needs, on = common_wheels()),
    )

def _mirror(deps):
    """The archives, each at `<host>/<path>`. The build checks them against its own SHA-1."""
    wanted = _DOWNLOADS + setting("ort_extra_downloads", [])
    return stack([
        select(url("https://" + address), into = address.rpartition("/")[0])
        for name, address in find_all(r"(?m)^([\w-]+);https://([^;]+);", deps)
        if name in wanted
    ])

def ort_requirements():
    """The wheels that it needs to run, beside `common_wheels`."""
    return once(_sources).run_wheels

def ort(arch):
    """The wheels of ONNX Runtime, with its MIGraphX provider."""
    sources = once(_sources)
    tools = {"common": common_wheels(), "tools": sources.build_wheels}
    return build_onnxruntime(arch, struct(
        base = toolchain() + [libraries()] + own_rocblas(arch) + [migraphx(arch)],
        inputs = tools | {"mirror": sources.mirror},
        flags = BUILD_FLAGS,
        src = sources.code,
        patches = setting("ort_version").removeprefix("v"),
        defines = _DEFINES,
        prepare = {"libraries": REGISTER_LIBRARIES, "venv": fill(BUILD_VENV, tools)},
    ))
