"""ROCm from Debian's packages, reachable under /opt/rocm."""

load("../apt.star", "install")
load("base.star", "base")
load("own_rocblas.star", "own_rocblas")

_PACKAGES = [
    "hipcc",
    "libhipblas-common-dev",
    "libhipblaslt-dev",
    "libmiopen-dev",
    "librocblas-dev",
    "rocminfo",
]

# Only these come from `rocm_suite`; the C library and the compiler stay with the base's suite.
_SOURCES = [
    "hipblas-common",
    "hipblaslt",
    "miopen",
    "rocblas",
    "rocm-hipamd",
    "rocm-llvm",
    "rocr-runtime",
    "roctracer",
]

# The rest of ROCm's source packages.
_OTHER_SOURCES = [
    "aqlprofile",
    "composable-kernel",
    "hipblas",
    "hipcub",
    "hipfft",
    "hipify",
    "hiprand",
    "hipsolver",
    "hipsparse",
    "hipsparselt",
    "migraphx",
    "rccl",
    "rocalution",
    "rocdbgapi",
    "rocfft",
    "rocm-core",
    "rocm-smi-lib",
    "rocprim",
    "rocprofiler-register",
    "rocrand",
    "rocsolver",
    "rocsparse",
    "rocthrust",
    "rocwmma",
]

_CHECK_VERSION = """
version=$(dpkg-query --show --showformat '${source:Upstream-Version}' librocblas-dev)
case $version in
"$ROCM_VERSION" | "$ROCM_VERSION".*) ;;
*)
    echo "Debian has ROCm $version, not $ROCM_VERSION: take it with --set rocm_version=$version" >&2
    exit 1
esac
mkdir -p /opt/rocm/.info
echo "$version" > /opt/rocm/.info/version
"""

# Debian installs ROCm into /usr, and much software looks only in /opt/rocm. Its folders hold a
# link per file of ROCm's: a link to all of /usr/include would break `#include_next` wherever it is
# passed as `-isystem`.
LINK_FILES = """
libdir=/usr/lib/x86_64-linux-gnu
files=$(dpkg-query --show --showformat '${Package} ${Maintainer}\\n' |
    awk '/ROCm/ { print $1 }' | xargs dpkg-query --listfiles | sort -u)
link_all() {
    mkdir -p "/opt/rocm/$2"
    echo "$files" | grep -E "^$1/[^/]+$" | grep -vE '/(cmake|doc|man|lintian|bug)$' |
        while read -r file; do [ -e "/opt/rocm/$2/${file##*/}" ] || ln -sf "../../..$file" "/opt/rocm/$2/"; done
}
link_all /usr/bin bin
link_all /usr/include include
link_all /usr/share share
link_all "$libdir" lib

# CMake's package files find their prefix by counting folders up from where they were opened, so
# they are forwarded to, not linked.
echo "$files" | grep -E "^$libdir/cmake/[^/]+/[^/]+\\.cmake$" | while read -r file; do
    forward=/opt/rocm/lib${file#"$libdir"}
    mkdir -p "${forward%/*}"
    echo "include(\\"$file\\")" > "$forward"
done
"""

_LAYOUT = LINK_FILES + """
bitcode=$(echo "$files" | grep '/amdgcn$')
ln -s "../..$bitcode" /opt/rocm/amdgcn
llvm=${bitcode%%/lib/clang/*}
ln -s "../..$llvm" /opt/rocm/llvm
ln -s ../llvm /opt/rocm/lib/llvm

# Where Debian's hipcc looks for clang when ROCM_PATH is set.
ln -s ../llvm "/opt/rocm/lib/${llvm##*/}"
"""

# Before ROCm 7.2 Debian has no rocm-core. PyTorch and its extensions read ROCm's version from this header.
_VERSION_HEADER = """
[ ! -e /opt/rocm/include/rocm-core ] || exit 0
mkdir /opt/rocm/include/rocm-core
version=$(grep -o '^[0-9.]*' /opt/rocm/.info/version)
IFS=. read -r major minor patch <<END
$version
END
cat > /opt/rocm/include/rocm-core/rocm_version.h <<END
#pragma once
#define ROCM_VERSION_MAJOR $major
#define ROCM_VERSION_MINOR $minor
#define ROCM_VERSION_PATCH ${patch:-0}
#define ROCM_BUILD_INFO "$version"
END
"""

def from_rocm_suite(sources = _SOURCES + _OTHER_SOURCES):
    """The `prefer` of a set of packages that may hold ROCm's."""
    suite = setting("rocm_suite")
    return {suite: ["src:" + source for source in sources]} if suite != setting("debian_suite") else {}

def _install():
    more = setting("rocm_packages", [])
    sources = _SOURCES + (_OTHER_SOURCES if more else []) + setting("rocm_needs", [])
    return install(
        name = "rocm",
        on = base(),
        packages = _PACKAGES + more,
        prefer = from_rocm_suite(sources),
        flags = {"ROCM_VERSION": setting("rocm_version")},
        after = {"check-version": _CHECK_VERSION, "layout": _LAYOUT} | ({"version-header": _VERSION_HEADER} if more else {}),
    )

def rocm():
    """The system with ROCm, without any arch's kernel files: what all images share."""
    installed = once(_install)
    layer = for_arch(installed.layer, None)
    return struct(packages = installed.packages, layer = layer, root = stack(base().root, layer))

def unpruned():
    """The root with the kernel files of every arch."""
    return once(_install).root

def kernels(arch):
    """The kernel files of `arch` alone."""
    packaged = for_arch(once(_install).layer, arch, shared = False)

    # Those of the packaged rocBLAS do not fit another build of it.
    return select(packaged, exclude = ["usr/lib/*/rocblas"]) if own_rocblas(arch) else packaged

def rocm_for(arch):
    """A root with hipcc and the libraries for `arch`: a base for HIP programs."""
    return stack(rocm().root, kernels(arch), own_rocblas(arch))

def has_hipblaslt(arch):
    return all([it in setting("hipblaslt_arches") for it in arch.split(";")])
