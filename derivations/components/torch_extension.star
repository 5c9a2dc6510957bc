"""How an extension of PyTorch is built against the torch that the image will have."""

load("../ccache.star", "WRAP_HIPCC", "compilers", "with_ccache_links")
load("../helpers.star", "local_version")

_BUILD = """
BUILD_VERSION=$(cat version.txt)+rocm.$LOCAL_VERSION python3 setup.py bdist_wheel --dist-dir /out
"""

def torch_extension(name, arch, platform, flags):
    """A tree with its wheel. `platform` is a struct of:

    - `base`, `inputs` and `flags`: ROCm in /opt/rocm, the build tools, and torch's wheel;
    - `src`: the source; `patches`: the name of its folder in patches/<name>;
    - `prepare`: phases that make torch importable.
    """
    return derivation(
        name = name,
        base = platform.base,
        compiler_cache = compilers(platform.base),
        src = platform.src,
        patches = ["patches/{}/{}/*.patch".format(name, platform.patches)],
        inputs = platform.inputs,
        arch = arch,
        flags = with_ccache_links(platform.flags) | flags | {
            "CPPFLAGS": "-I/opt/rocm/include",
            "LOCAL_VERSION": local_version(arch),
            "PYTORCH_ROCM_ARCH": arch,
            # Without it, a prebuilt torch points the build at its own SDK, which has no headers.
            "ROCM_HOME": "/opt/rocm",
        },
        run = platform.prepare | {"ccache": WRAP_HIPCC, "build": _BUILD},
        memory_per_job = "4G",
        resumable = True,
    )
