"""How ONNX Runtime and its MIGraphX provider are built into a wheel, on every track that compiles them."""

load("../ccache.star", "compilers")
load("../helpers.star", "local_version")

# Telemetry downloads past any mirror, and older versions have no flag against it.
_BUILD_PY = r"""
python3 tools/ci_build/build.py {action} --config Release --build_dir /tmp/build \
    --cmake_generator Ninja --build_wheel --skip_tests --skip_submodule_sync --allow_running_as_root \
    --compile_no_warning_as_error --use_migraphx --migraphx_home /opt/rocm \
    $(grep -ohs -m 1 -e --no_telemetry tools/ci_build/build_args.py) \
    --cmake_extra_defines "CMAKE_HIP_ARCHITECTURES=$ARCH" onnxruntime_BUILD_UNIT_TESTS=OFF {defines}
"""

# The wheel is called onnxruntime-migraphx, so pip would give a package that needs `onnxruntime` the
# one from PyPI, over our files. An empty wheel of that name meets the need.
_PACKAGE = r"""
rm -rf /tmp/wheel /tmp/alias
python3 -m wheel unpack --dest /tmp/wheel /tmp/build/Release/dist/*.whl
cd /tmp/wheel/*/
info=$(echo *.dist-info)
name=${info%%-*}
version=$(sed -n 's/^Version: //p' "$info/METADATA" | head -n 1)+$LOCAL_VERSION
sed -i "0,/^Version: .*/s//Version: $version/" "$info/METADATA"
mv "$info" "$name-$version.dist-info"
python3 -m wheel pack --dest-dir /out .

[ "$name" != onnxruntime ] || exit 0
info=/tmp/alias/onnxruntime-$version.dist-info
mkdir -p "$info"
printf 'Metadata-Version: 2.1\nName: onnxruntime\nVersion: %s\nRequires-Dist: %s\n' \
    "$version" "$name==$version" > "$info/METADATA"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > "$info/WHEEL"
python3 -m wheel pack --dest-dir /out /tmp/alias
"""

def build_onnxruntime(arch, platform):
    """A tree with its wheels. `platform` is a struct of:

    - `base`, `inputs` and `flags`: ROCm and MIGraphX in /opt/rocm, and the build tools;
    - `src`: the source; `patches`: the name of its folder in patches/onnxruntime;
    - `defines`: CMake's variables that say where its dependencies are; `prepare`: phases to run first.
    """
    defines = " ".join(["{}={}".format(*it) for it in platform.defines.items()])
    return derivation(
        name = "ort",
        base = platform.base,
        compiler_cache = compilers(platform.base),
        src = platform.src,
        patches = ["patches/onnxruntime/{}/*.patch".format(platform.patches)],
        inputs = platform.inputs,
        arch = arch,
        flags = platform.flags | {"CMAKE_PREFIX_PATH": "/opt/rocm", "LOCAL_VERSION": local_version(arch)},
        run = platform.prepare | {
            "configure": _BUILD_PY.format(action = "--update", defines = defines),
            "build": _BUILD_PY.format(action = "--build", defines = defines),
            "package": _PACKAGE,
        },
        memory_per_job = "2G",
        disk = "1G",
        resumable = True,
    )
