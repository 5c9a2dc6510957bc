"""The system that compiles: Ubuntu's build tools and Python, without ROCm."""

load("../apt.star", "install")
load("../ccache.star", "WRAP_CCACHE")
load("../rocm_base.star", "rocm_base")
load("python.star", "PYTHON_HOME", "python")

_PACKAGES = ["build-essential", "ccache", "cmake", "git", "libatomic1", "ninja-build", "patch", "pkg-config"]

BUILD_VENV = "/tmp/venv"

BUILD_FLAGS = {
    # CMake 4 refuses projects that ask for less, as many pinned dependencies do.
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
    "HIP_PLATFORM": "amd",
    "LIBRARY_PATH": "/opt/rocm/lib",
    "PATH": ":".join([BUILD_VENV + "/bin", PYTHON_HOME + "/bin", "/usr/local/bin:/usr/sbin:/usr/bin:/opt/rocm/bin"]),
    "PYTHONDONTWRITEBYTECODE": "1",
    "ROCM_PATH": "/opt/rocm",
}

# A phase for builds that link programs or run them. Unlike LD_LIBRARY_PATH it yields to a wheel's own libraries.
REGISTER_LIBRARIES = "echo /opt/rocm/lib > /etc/ld.so.conf.d/rocm.conf && ldconfig"

def toolchain(name = None, packages = []):
    """Trees for a `base`. Further `packages` go into a step of their own, called `name`."""
    system = once(_extended, name, tuple(packages)) if packages else toolchain_system()
    return [system.root, python()]

def toolchain_system():
    """The build tools as a system of `apt.star`, without Python."""
    return once(_common)

def _common():
    return install(name = "toolchain", on = rocm_base().os, packages = _PACKAGES, after = {"wrap": WRAP_CCACHE})

def _extended(name, packages):
    return install(name = name, on = toolchain_system(), packages = list(packages))
