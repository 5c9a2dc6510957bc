"""ONNX Runtime with the MIGraphX provider, as a wheel."""

load("amd/parts.star", "libraries")
load("amd/toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES", "toolchain")
load("amd/upstream.star", "commit_of", "github", "pin_file")
load("amd/venv.star", "common_wheels", "fill", "requirements")
load("ccache.star", "compilers")
load("helpers.star", "local_version")
load("migraphx.star", "migraphx")
load("rocblas.star", "own_rocblas")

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

# Telemetry downloads past the mirror, and older versions have no flag against it. `NEVER` keeps
# CMake from taking a library of the system's in place of a pinned one.
_BUILD_PY = r"""
python3 tools/ci_build/build.py {action} --config Release --build_dir /tmp/build \
    --cmake_generator Ninja --build_wheel --skip_tests --skip_submodule_sync --allow_running_as_root \
    --compile_no_warning_as_error --use_migraphx --migraphx_home /opt/rocm \
    $(grep -ohs -m 1 -e --no_telemetry tools/ci_build/build_args.py) \
    --cmake_extra_defines "CMAKE_HIP_ARCHITECTURES=$ARCH" FETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER \
    onnxruntime_BUILD_UNIT_TESTS=OFF onnxruntime_CMAKE_DEPS_MIRROR_DIR=/in/mirror
"""

# The wheel is called onnxruntime-migraphx, so pip would give a package that needs `onnxruntime` the
# one from PyPI, over our files. An empty wheel of that name meets the need.
_PACKAGE = r"""
rm -rf /tmp/wheel /tmp/alias
wheel unpack --dest /tmp/wheel /tmp/build/Release/dist/*.whl
cd /tmp/wheel/*/
info=$(echo *.dist-info)
name=${info%%-*}
version=$(sed -n 's/^Version: //p' "$info/METADATA" | head -n 1)+$LOCAL_VERSION
sed -i "0,/^Version: .*/s//Version: $version/" "$info/METADATA"
mv "$info" "$name-$version.dist-info"
wheel pack --dest-dir /out .

[ "$name" != onnxruntime ] || exit 0
info=/tmp/alias/onnxruntime-$version.dist-info
mkdir -p "$info"
printf 'Metadata-Version: 2.1\nName: onnxruntime\nVersion: %s\nRequires-Dist: %s\n' \
    "$version" "$name==$version" > "$info/METADATA"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > "$info/WHEEL"
wheel pack --dest-dir /out /tmp/alias
"""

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
    sources = once(_sources)
    tools = {"common": common_wheels(), "tools": sources.build_wheels}
    base = toolchain() + [libraries()] + own_rocblas(arch) + [migraphx(arch)]
    return derivation(
        name = "ort",
        base = base,
        compiler_cache = compilers(base),
        src = sources.code,
        inputs = tools | {"mirror": sources.mirror},
        arch = arch,
        flags = BUILD_FLAGS | {"CMAKE_PREFIX_PATH": "/opt/rocm", "LOCAL_VERSION": local_version(arch)},
        run = {
            "libraries": REGISTER_LIBRARIES,
            "venv": fill(BUILD_VENV, tools),
            "configure": _BUILD_PY.format(action = "--update"),
            "build": _BUILD_PY.format(action = "--build"),
            "package": _PACKAGE,
        },
        memory_per_job = "2G",
        resumable = True,
    )
