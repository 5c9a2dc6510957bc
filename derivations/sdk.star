"""The ROCm SDK that applications are built with and run on. The setting `sdk` says whose it is.

`sdk/debian.star` and `sdk/ubuntu.star` each give a *platform*, which is what an SDK takes from a track's OS:

- `python` and `path`: its Python's version, and a `PATH` that finds it;
- `tools(name, packages)`: trees for a `base`, with build tools and no ROCm;
- `bare(name, packages)`: the layers of an image, with Python and no ROCm;
- `own_sdk(arch, name, packages)`: the `base` and the `runtime` with the track's own ROCm.
"""

load("sdk/debian.star", "debian_platform")
load("sdk/foreign.star", "foreign_sdk")
load("sdk/host.star", "host_rocm")
load("sdk/therock.star", "therock_rocm")
load("sdk/ubuntu.star", "ubuntu_platform")
load("sdk/wheels.star", "wheels_rocm")

# Each takes a platform and an arch, and gives a tree with ROCm in opt/rocm.
_FOREIGN = {"system": host_rocm, "wheels": wheels_rocm, "therock": therock_rocm}

def sdk(arch, packages = [], name = "sdk"):
    """What builds and images for `arch` stand on, with more of the OS's `packages`.

    - `base`: trees for a derivation, with compilers, ccache, CMake, Ninja, Make, git, Python and /opt/rocm;
    - `flags`: the variables of such a derivation;
    - `python`: that Python's version;
    - `runtime`: the layers of an image, with /opt/rocm and the kernels of `arch`;
    - `env`: the variables of that image.

    The steps that install `packages` are called after `name`.
    """
    if not arch:
        fail("an SDK needs an arch, such as gfx1201: a sandbox has no GPU to detect")
    if type(packages) not in ["list", "tuple"]:
        fail("packages is a list, such as [\"libfmt-dev\"], not {}".format(repr(packages)))
    return once(_sdk, arch, tuple(sorted(packages)), name if packages else "sdk")

def _sdk(arch, packages, name):
    mode = setting("sdk", "track")
    platform = ubuntu_platform() if setting("amd_stream", "") else debian_platform()
    if mode == "track":
        trees = platform.own_sdk(arch, name, list(packages))
    elif mode in _FOREIGN:
        trees = foreign_sdk(platform, _FOREIGN[mode](platform, arch), arch, name, list(packages))
    else:
        fail("sdk is track, system, wheels or therock, not `{}`".format(mode))
    env = {"LANG": "C.UTF-8", "PATH": platform.path + ":/opt/rocm/bin", "ROCM_ARCH": arch, "ROCM_PATH": "/opt/rocm"}
    return struct(
        base = trees.base,
        flags = env | {
            # CMake 4 refuses projects that ask for less.
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
            "CMAKE_PREFIX_PATH": "/opt/rocm",
            # Without these two, hipcc and PyTorch's extensions ask the GPU for its arch.
            "HCC_AMDGPU_TARGET": arch.replace(";", ","),
            "PYTORCH_ROCM_ARCH": arch,
            "HIP_PLATFORM": "amd",
            "LIBRARY_PATH": "/opt/rocm/lib",
            # In the order of CMake's own search. If a second configure finds another `hipcc`, it drops its cache.
            "PATH": "/opt/rocm/bin:" + platform.path,
            "PYTHONDONTWRITEBYTECODE": "1",
            "ROCM_HOME": "/opt/rocm",
        },
        python = platform.python,
        runtime = trees.runtime,
        env = env,
    )
