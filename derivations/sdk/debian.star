"""The platform of the Debian tracks."""

load("../apt.star", "install")
load("../ccache.star", "with_ccache")
load("../debian/base.star", "base")
load("../debian/own_rocblas.star", "own_rocblas")
load("../debian/rocm.star", "LINK_FILES", "from_rocm_suite", "kernels", "rocm")
load("../helpers.star", "SYSTEM_PATH")
load("packages.star", "added", "added_to_rocm")

_TOOLS = [
    "cmake",
    "g++",
    "git",
    "make",
    "ninja-build",
    "patch",
    "pkgconf",
    "python3-dev",
    "python3-pip",
    "python3-venv",
]

# Wheels are locked before anything is installed, so the recipes have to be told the version.
_CHECK_PYTHON = """
version=$(python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
if [ "$version" != "$PYTHON_VERSION" ]; then
    echo "Debian has Python $version, not $PYTHON_VERSION: take it with --set debian_python=$version" >&2
    exit 1
fi
"""

def debian_platform():
    return struct(python = _python(), path = SYSTEM_PATH, tools = _tools, bare = _bare, own_sdk = _own_sdk)

def _python():
    return setting("debian_python", "3.14")

def _with_tools(name, below):
    tools = install(
        name = name,
        on = below(),
        packages = _TOOLS,
        flags = {"PYTHON_VERSION": _python()},
        after = {"check-python": _CHECK_PYTHON},
    )
    return with_ccache(name + "-ccache", tools)

def _tools(name, packages):
    system = once(_with_tools, "build-tools", base)
    return [system.root] + added(name, system, packages)

def _bare(name, packages):
    return [base().layer] + added(name, base(), packages + ["python3"])

def _added(name, system, packages):
    version, is_mixed = setting("rocm_version"), setting("rocm_is_mixed", False)
    return added_to_rocm(name, system, packages, version, is_mixed, prefer = from_rocm_suite(), after = {"link": LINK_FILES})

def _own_sdk(arch, name, packages):
    system = once(_with_tools, "sdk-tools", rocm)
    return struct(
        # No build can run a kernel, so all arches share this, and none waits for a rocBLAS from source.
        base = [system.root] + _added(name + "-build-packages", system, packages),
        # `final`'s own layers. Python comes with rocminfo.
        runtime = [base().layer, rocm().layer] + _added(name + "-packages", rocm(), packages) +
                  [kernels(arch)] + own_rocblas(arch),
    )
