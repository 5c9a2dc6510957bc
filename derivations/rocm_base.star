"""Ubuntu with ROCm in /opt/rocm: AMD's image, or the packages of AMD's nightly feed."""

load("amd/feed.star", "nightly_feed")
load("amd/pins.star", "pins")
load("apt.star", "CLEAN", "install")

_UBUNTU = "docker.io/library/ubuntu:26.04"

# The SDK covers every arch, but brings neither HIP's CMake files nor the compiler's.
_PACKAGES = [
    "amdrocm-core-dev",
    "amdrocm-hpc-sdk",
    "amdrocm-llvm",
    "amdrocm-llvm-dev",
    "amdrocm-runtime-dev",
    "ca-certificates",
    "curl",
    "gnupg2",
]

# ROCm lies in /opt/rocm/core-X.Y, and most software looks only in /opt/rocm. AMD's own links, where
# there are any, lead through /etc/alternatives; these are relative, so /opt/rocm can be copied.
_LAYOUT = r"""
cd /opt/rocm
root=$(find . -maxdepth 1 -type d -name 'core-*' -printf '%f\n' | sort -V | tail -n 1)
if [ -z "$root" ]; then
    echo "the base has no /opt/rocm/core-X.Y: it is not one of TheRock's builds of ROCm" >&2
    exit 1
fi
if [ -n "$ROCM_LINE" ] && [ "$root" != "core-$ROCM_LINE" ]; then
    echo "the base has ROCm ${root#core-}, which contradicts rocm_version=$ROCM_LINE" >&2
    exit 1
fi
ln -sfT "$root" core
for name in .info $(ls "$root"); do
    if [ -e "$root/$name" ] && { [ -L "$name" ] || [ ! -e "$name" ]; }; then
        ln -sfT "$root/$name" "$name"
    fi
done

# core-X.Y/llvm may hold only configuration files.
ln -sfT lib/llvm llvm
ln -sfT lib/llvm/amdgcn amdgcn
llvm/bin/clang++ --version

echo /opt/rocm/lib > /etc/ld.so.conf.d/rocm.conf
ldconfig
"""

def rocm_base():
    """A system, as in `apt.star`, that also has:

    - `os`: the system without ROCm, which a new nightly build leaves as it is;
    - `layers`: the trees that stack to `root`;
    - `env`: the variables of the image that it starts from;
    - `day`: that of the nightly build, or `None`.
    """
    return once(_from_image if pins().base_image else _from_feed)

def _from_image():
    base = oci(pins().base_image)
    layout = derivation(
        name = "rocm-base",
        base = base,
        capture = "/",
        flags = {"ROCM_LINE": pins().line},
        run = {"layout": _LAYOUT, "clean": CLEAN},
    )
    root = stack(base, layout)
    return struct(
        packages = base,
        root = root,
        os = struct(packages = base, root = select(base, exclude = ["opt/rocm*"])),
        layers = [root],
        env = oci_env(base),
        day = None,
    )

def _from_feed():
    ubuntu, feed = oci(_UBUNTU), nightly_feed()
    os = struct(packages = ubuntu, root = ubuntu)
    installed = install(
        name = "rocm-base",
        on = os,
        packages = _PACKAGES,
        repositories = [feed.repository],
        flags = {"ROCM_LINE": ""},
        after = {"layout": _LAYOUT},
    )
    return struct(
        packages = installed.packages,
        root = installed.root,
        os = os,
        layers = [ubuntu, installed.layer],
        env = oci_env(ubuntu),
        day = feed.day,
    )

def rocm_base_image():
    """An image with AMD's ROCm."""
    base = rocm_base()
    return image(
        name = "rocm-base",
        layers = base.layers,
        env = base.env,
        cmd = ["/bin/bash"],
        tags = [pins().release_tag] if pins().release_tag else ["latest"] + ([base.day] if base.day else []),
    )
