"""MIGraphX, with its Python module."""

load("amd/arches.star", "has_old_arch")
load("amd/migraphx_dependencies.star", "CMAKE_OPTIONS", "DEPENDENCY_FLAGS", "dependencies")
load("amd/parts.star", "libraries")
load("amd/pins.star", "pins")
load("amd/python.star", "PYTHON_HOME", "PYTHON_VERSION")
load("amd/toolchain.star", "REGISTER_LIBRARIES", "toolchain")
load("amd/upstream.star", "commit_of", "github")
load("ccache.star", "compilers")
load("helpers.star", "cmake", "with_deep_stack")
load("rocblas.star", "own_rocblas")

_ADDRESS = github("ROCm/AMDMIGraphX")

_OPTIONS = CMAKE_OPTIONS | {
    "GPU_TARGETS": "$ARCH",
    # Its default is to build for the CPU alone, in silence, if the compiler fails a test.
    "MIGRAPHX_ENABLE_GPU": "ON",
    "MIGRAPHX_ENABLE_PYTHON": "ON",
    # Its default asks dpkg, and with TheRock's packages wants more options.
    "MIGRAPHX_PACKAGE_BACKEND": "default",
    "MIGRAPHX_USE_AMDMLSS": "OFF",
    "PYTHON_CONFIG_" + PYTHON_VERSION: "{}/bin/python{}-config".format(PYTHON_HOME, PYTHON_VERSION),
    "PYTHON_DISABLE_VERSIONS": "3.13;3.14",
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

def migraphx_ref():
    return once(_ref)

def _ref():
    ref = setting("migraphx_ref", "")
    if ref or not pins().is_release:
        return ref or "develop"
    return choose("migraphx-ref", _release_branch, "release/rocm-rel-" + pins().line)

def _release_branch(branch):
    return branch if git_commit(_ADDRESS, "refs/heads/" + branch) else "develop"

def _sources():
    commit = commit_of(_ADDRESS, migraphx_ref())
    return struct(
        code = git(_ADDRESS, commit),
        version = migraphx_ref() + " " + commit,
        dependencies = dependencies(git(_ADDRESS, commit, paths = ["rbuild.ini", "requirements.txt"])),
    )

def migraphx(arch):
    """Its files under /opt/rocm. The dependencies are linked in."""
    return once(_migraphx, arch)

def _migraphx(arch):
    sources, is_old = once(_sources), has_old_arch(arch)
    used = [tree for name, tree in sources.dependencies.items() if not (is_old and name == "composable_kernel")]
    phases = {"libraries": REGISTER_LIBRARIES} | ({"fix": _FIX_LOWERING} if is_old else {})
    phases |= cmake(_OPTIONS | (_OLD_ARCH_OPTIONS if is_old else {}), prefix = "/opt/rocm")
    phases["build"] = with_deep_stack(phases["build"])
    base = toolchain() + [libraries()] + own_rocblas(arch) + used
    return derivation(
        name = "migraphx",
        base = base,
        compiler_cache = compilers(base),
        src = sources.code,
        arch = arch,
        flags = DEPENDENCY_FLAGS | {"MIGRAPHX_VERSION": sources.version},
        run = phases | {"finish": _FINISH},
        memory_per_job = "4G",
        resumable = True,
    )
