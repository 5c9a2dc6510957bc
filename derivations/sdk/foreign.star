"""A ROCm that is not the track's, on the track's OS. The track's own is absent, so nothing can mix them."""

load("../ccache.star", "WRAP_HIPCC")
load("loader.star", "registered")

# What AMD's builds expect of a system. Those before TheRock bundle none of these.
_LIBRARIES = ["libatomic1", "libdrm-amdgpu1", "libdw1t64", "libelf1t64", "libgomp1", "libnuma1"]

# Gives every kind of install the same paths. TheRock's `llvm` may hold only configuration files,
# and the files of a classic install may name it by its version.
_LAYOUT = r"""
cd /opt/rocm
version=$(grep -ohs '^[0-9][0-9.]*' .info/version || true)
[ -z "$version" ] || ln -sT rocm "/opt/rocm-$version"
find . -xtype l -printf 'left out, as it leads out of the SDK: %P -> %l\n' -delete
if [ ! -e llvm/bin/clang++ ] && [ -e lib/llvm/bin/clang++ ]; then
    rm -rf llvm
    ln -s lib/llvm llvm
fi
if [ ! -e amdgcn/bitcode ]; then
    bitcode=$(find llvm/ -path '*/amdgcn/bitcode' 2> /dev/null | sort | head -n 1)
    [ -z "$bitcode" ] || ln -sT "${bitcode%/bitcode}" amdgcn
fi
for path in bin/hipcc llvm/bin/clang++ amdgcn/bitcode include/hip lib/libamdhip64.so; do
    if [ ! -e "$path" ]; then
        echo "the SDK has no $path of its own: it must hold ROCm's compiler and HIP's development files" >&2
        exit 1
    fi
done
"""

_CHECK_COMPILER = """
/opt/rocm/llvm/bin/clang++ --version || {
    echo "the SDK's compiler does not run on this track's OS: add the library that it lacks to sdk_packages" >&2
    exit 1
}
"""

def foreign_sdk(platform, rocm, arch, name, packages):
    """The `base` and the `runtime` around `rocm`, a tree with opt/rocm."""
    packages = _LIBRARIES + setting("sdk_packages", []) + packages
    shared = for_arch(rocm, None)
    base = platform.tools(name + "-build-packages", packages) + [shared]
    runtime = platform.bare(name + "-packages", packages) + [shared]
    layout = {"layout": _LAYOUT}
    return struct(
        base = base + [registered(name + "-build-layout", base, layout, {"check": _CHECK_COMPILER, "ccache": WRAP_HIPCC})],
        runtime = runtime + [registered(name + "-layout", runtime, layout), for_arch(rocm, arch, shared = False)],
    )
