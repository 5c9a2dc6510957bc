"""Building an extension of PyTorch against the torch that the image will have."""

load("../ccache.star", "WRAP_HIPCC", "compilers", "with_ccache_links")
load("../helpers.star", "local_version")
load("python.star", "PYTHON_VERSION")
load("toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES")
load("torch_source.star", "torch_source")
load("torch_wheels.star", "pytorch", "torch_build_base")
load("venv.star", "common_wheels", "fill")

# Older versions import pkg_resources, which setuptools 82 dropped.
_TOOLS = ["packaging", "setuptools<82", "wheel"]

_BUILD = """
BUILD_VERSION=$(cat version.txt)+rocm.$LOCAL_VERSION python3 setup.py bdist_wheel --dist-dir /out
"""

def build_companion(name, arch, fallback, flags):
    """A tree with its wheel. Where torch's source pins no commit, `fallback()` gives address and ref."""
    torch = pytorch(arch)
    address, ref = (None if torch.is_prebuilt else torch_source().related.get(name)) or fallback()
    inputs = {"common": common_wheels(), "shared": torch.shared, "torch": torch.own, "tools": once(_tools)}
    base = torch_build_base(arch)
    return derivation(
        name = name,
        base = base,
        compiler_cache = compilers(base),
        src = git(address, ref),
        inputs = inputs,
        arch = arch,
        flags = with_ccache_links(BUILD_FLAGS) | flags | {
            "CPPFLAGS": "-I/opt/rocm/include",
            "LOCAL_VERSION": local_version(arch),
            "PYTORCH_ROCM_ARCH": arch,
            # Without it, a prebuilt torch points the build at its own SDK, which has no headers.
            "ROCM_HOME": "/opt/rocm",
        },
        run = {
            "libraries": REGISTER_LIBRARIES,
            "ccache": WRAP_HIPCC,
            "venv": fill(BUILD_VENV, inputs),
            "build": _BUILD,
        },
        memory_per_job = "4G",
        resumable = True,
    )

def _tools():
    return wheels(name = "companion-build", requirements = _TOOLS, python = PYTHON_VERSION)
