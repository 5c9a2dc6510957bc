"""What AMD's tracks give MIGraphX's build: upstream's source, and the dependencies that it pins."""

load("../components/migraphx.star", "build_migraphx")
load("arches.star", "has_old_arch")
load("migraphx_dependencies.star", "CMAKE_OPTIONS", "DEPENDENCY_FLAGS", "dependencies")
load("own_rocblas.star", "own_rocblas")
load("parts.star", "libraries")
load("pins.star", "pins")
load("python.star", "PYTHON_HOME", "PYTHON_VERSION")
load("toolchain.star", "REGISTER_LIBRARIES", "toolchain")
load("upstream.star", "commit_of", "github")

_ADDRESS = github("ROCm/AMDMIGraphX")

_OPTIONS = CMAKE_OPTIONS | {
    "PYTHON_CONFIG_" + PYTHON_VERSION: "{}/bin/python{}-config".format(PYTHON_HOME, PYTHON_VERSION),
    "PYTHON_DISABLE_VERSIONS": "3.13;3.14",
}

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
    """MIGraphX, under /opt/rocm. The dependencies are linked in."""
    return once(_migraphx, arch)

def _migraphx(arch):
    sources, is_old = once(_sources), has_old_arch(arch)
    used = [tree for name, tree in sources.dependencies.items() if not (is_old and name == "composable_kernel")]
    return build_migraphx(arch, struct(
        base = toolchain() + [libraries()] + own_rocblas(arch) + used,
        flags = DEPENDENCY_FLAGS,
        options = _OPTIONS,
        src = sources.code,
        version = sources.version,
        patches = migraphx_ref().replace("/", "_"),
        is_old = is_old,
        prepare = {"libraries": REGISTER_LIBRARIES},
    ))
