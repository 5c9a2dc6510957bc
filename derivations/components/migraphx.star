"""How MIGraphX and its Python module are built and checked, on every track that compiles them."""

load("../ccache.star", "compilers")
load("../helpers.star", "cmake", "with_deep_stack")

_OPTIONS = {
    "GPU_TARGETS": "$ARCH",
    # Its default is to build for the CPU alone, in silence, if the compiler fails a test.
    "MIGRAPHX_ENABLE_GPU": "ON",
    "MIGRAPHX_ENABLE_PYTHON": "ON",
    # Its default asks dpkg, and with TheRock's packages wants more options.
    "MIGRAPHX_PACKAGE_BACKEND": "default",
    "MIGRAPHX_USE_AMDMLSS": "OFF",
}

_OLD_ARCH_OPTIONS = {"MIGRAPHX_USE_COMPOSABLEKERNEL": "OFF", "MIGRAPHX_USE_HIPBLASLT": "OFF"}

# Without hipBLASLt the second function is not declared, and the first decides alone. This is no
# patch file because the lines around it differ from branch to branch.
_FIX_LOWERING = r"""
sed -i 's/\(not hipblaslt_supported()\) or gpu::gfx_default_rocblas()/\1/' src/targets/gpu/lowering.cpp
"""

# Users tell by the version file when their compiled models are stale.
_FINISH = """
echo "$MIGRAPHX_VERSION" > /out/opt/rocm/migraphx-version.txt
PYTHONPATH=/out/opt/rocm/lib LD_LIBRARY_PATH=/out/opt/rocm/lib python3 -c 'import migraphx'
"""

def build_migraphx(arch, platform):
    """A tree with its files under /opt/rocm. `platform` is a struct of:

    - `base`, `flags` and `options`: ROCm, the build tools and the dependencies, and how CMake finds them;
    - `src` and `version`: the source; `patches`: the name of its folder in patches/migraphx;
    - `is_old`: whether the arch must do without hipBLASLt and Composable Kernel; `prepare`: phases to run first.
    """
    phases = platform.prepare | ({"fix": _FIX_LOWERING} if platform.is_old else {})
    phases |= cmake(platform.options | _OPTIONS | (_OLD_ARCH_OPTIONS if platform.is_old else {}), prefix = "/opt/rocm")
    phases["build"] = with_deep_stack(phases["build"])
    return derivation(
        name = "migraphx",
        base = platform.base,
        compiler_cache = compilers(platform.base),
        src = platform.src,
        patches = ["patches/migraphx/{}/*.patch".format(platform.patches)],
        arch = arch,
        flags = platform.flags | {"MIGRAPHX_VERSION": platform.version},
        run = phases | {"finish": _FINISH},
        memory_per_job = "4G",
        resumable = True,
    )
