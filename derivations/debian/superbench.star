"""An image of the benchmarks and tests that Debian builds with rocBLAS, hipBLASLt and RCCL."""

load("../apt.star", "install")
load("../helpers.star", "SYSTEM_PATH")
load("../superbench/arches.star", "arch_list")
load("base.star", "base")
load("rocm.star", "has_hipblaslt", "kernels", "rocm")

_HOME = "/opt/superbench"

# Each program's package. Debian keeps them in /usr/libexec/rocm/<package>, off PATH.
_PACKAGES = {
    "hipblaslt-bench": "libhipblaslt1-bench",
    "rccl-UnitTests": "librccl1-tests",
    "rocblas-bench": "librocblas5-bench",
}
_SOURCES = ["hipblaslt", "rccl", "rocblas", "rocm-smi-lib"]

# What Debian's RCCL has code for. The image's check fails if it lacks one of them.
_RCCL_ARCHES = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1200", "gfx1201"]

# Sid has an RCCL too, of ROCm 5.
_CHECK_VERSIONS = """
for package in $PACKAGES; do
    version=$(dpkg-query --show --showformat '${source:Upstream-Version}' "$package")
    case $version in
    "$ROCM_VERSION" | "$ROCM_VERSION".*) ;;
    *)
        echo "Debian's $package is of ROCm $version, not $ROCM_VERSION like the rest of the image" >&2
        exit 1
    esac
done
"""

# Where SuperBench looks for its tools.
_LINK = """
mkdir -p "$SB_HOME/bin"
for program in $PROGRAMS; do
    test -x "$program"
    ln -s "$program" "$SB_HOME/bin/"
done
"""

def superbench(arch):
    """An image with SuperBench's benchmarks."""
    arches, version = arch_list(arch), setting("rocm_version")
    if version.startswith("6."):
        fail("Debian has no RCCL for ROCm {}, and two HIP runtimes cannot share a process: use --track debian".format(version))
    has_rccl = all([it in _RCCL_ARCHES for it in arches])
    works = {"hipblaslt-bench": has_hipblaslt(arch), "rccl-UnitTests": has_rccl, "rocblas-bench": True}
    programs = [it for it in works if works[it]]
    libraries = ["HIP", "rocBLAS"] + (["RCCL"] if has_rccl else []) + (["hipBLASLt"] if has_hipblaslt(arch) else [])
    return image(
        name = "superbench",
        arch = arch,
        # The first two are those of `final`.
        layers = [base().layer, rocm().layer, once(_tools, tuple(programs)), kernels(arch)],
        env = {
            "LANG": "C.UTF-8",
            "PATH": "{}/bin:{}:/opt/rocm/bin".format(_HOME, SYSTEM_PATH),
            "ROCM_ARCH": arch,
            "SB_MICRO_PATH": _HOME,
        },
        components = {name: "gpu" for name in libraries + programs},
        cmd = ["/bin/bash"],
        tags = ["superbench-debian-rocm{}-{}".format(version, "-".join(arches))],
        labels = {"org.opencontainers.image.description": "Debian's benchmarks and tests for ROCm " + version},
        notes = [
            "{} is left out: Debian does not build it for {}.".format(program, " and ".join(arches))
            for program in works
            if not works[program]
        ],
    )

def _tools(programs):
    """A layer, which all arches with the same programs share."""
    suite, packages = setting("rocm_suite"), [_PACKAGES[it] for it in programs]
    return install(
        name = "-".join(["superbench"] + [it.split("-")[0] for it in programs]),
        on = rocm(),
        packages = packages,
        prefer = {suite: ["src:" + source for source in _SOURCES]} if suite != setting("debian_suite") else {},
        flags = {
            "PACKAGES": " ".join(packages),
            "PROGRAMS": " ".join(["/usr/libexec/rocm/{}/{}".format(_PACKAGES[it], it) for it in programs]),
            "ROCM_VERSION": setting("rocm_version"),
            "SB_HOME": _HOME,
        },
        after = {"check-versions": _CHECK_VERSIONS, "link": _LINK},
    ).layer
