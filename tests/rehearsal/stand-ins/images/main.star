"""Stand-ins for Ubuntu's image and for ROCm, with the real hipcc, clang and CMake of Debian."""

load("debian/base.star", "base")

_LIBDIR = "usr/lib/x86_64-linux-gnu"

_LINK_CLANG = """
ln -s /usr/lib/llvm-* /usr/lib/stand-in/llvm
ldconfig
rm /var/cache/ldconfig/aux-cache
"""

def _tools():
    # No stand-in runs these.
    unused = {name: "999" for name in ["libamd-comgr-dev", "libamd-comgr3", "rocminfo"]}
    return unpack_debs(debs(name = "tools", packages = ["ccache", "cmake", "hipcc", "ninja-build"], on = base().packages, provided = unused))

def _os():
    """dpkg does not know of the tools, and none is on PATH until a recipe installs its package."""
    clang = select(
        _tools(),
        [
            "usr/bin/{ar,ld,ld.bfd,ranlib,strip}",
            "usr/bin/x86_64-linux-gnu-{ar,ld,ld.bfd,ranlib,strip}",
            "usr/{include,lib/gcc,lib/linux/uapi/x86}",
            "usr/lib/llvm-*/bin/{clang,clang++,clang-[0-9]*,clang-offload-bundler,ld.lld,lld,llvm-objcopy}",
            "usr/lib/llvm-*/lib/clang/*/{include,lib/linux/*{builtins,crtbegin,crtend}-x86_64.*}",
            _LIBDIR,
        ],
        exclude = [
            "usr/include/{hip,hsa}",
            "**/lib{amdhip64,hiprtc,hsa-,clang-[0-9],*san.}*",
            _LIBDIR + "/{cmake,lib[cm].a,libm-*.a}",
        ],
    )
    hidden = select(_tools(), ["bin/{ccache,cmake,ctest,ninja}", "share/cmake-*"], under = "usr", into = "usr/lib/stand-in")
    system = select(base().root, exclude = ["etc/apt/sources.list.d/*", "usr/share/{doc,locale,man}"])
    root = stack(system, clang, hidden, local("ubuntu"))
    return stack(root, derivation(name = "ubuntu", base = root, capture = "/", run = _LINK_CLANG))

def rocm():
    """What `core-X.Y` holds."""
    return derivation(name = "rocm", base = _os(), src = local("rocm"), inputs = {"debian": _tools()}, run = "sh assemble")

def ubuntu():
    return image(name = "ubuntu", layers = [_os()], tags = ["26.04"])

# Absolute, as AMD's packages make them.
_AMD_LINKS = """
mkdir -p /out/opt/rocm
for name in bin include lib share; do ln -s /opt/rocm/core-10.0/$name /out/opt/rocm/; done
"""

def rocm_image():
    files = select(rocm(), into = "opt/rocm/core-10.0")
    return image(
        name = "rocm-image",
        layers = [_os(), stack(files, derivation(name = "links", base = _os(), run = _AMD_LINKS))],
        env = {"PATH": "/opt/rocm/bin:/usr/local/bin:/usr/sbin:/usr/bin", "ROCM_PATH": "/opt/rocm"},
        tags = ["10.0.0-full"],
    )

targets = {"ubuntu": ubuntu, "rocm": rocm, "rocm-image": rocm_image}
