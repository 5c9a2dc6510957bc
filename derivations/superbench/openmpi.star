"""Open MPI, able to send from the GPU's memory. Ubuntu's would bring a HIP of its own."""

load("../amd/parts.star", "hip")
load("../amd/versions.star", "line_of")
load("../ccache.star", "compilers", "with_ccache_links")
load("toolchain.star", "TOOL_FLAGS", "build_tools")

_RELEASES = "https://download.open-mpi.org/release/open-mpi"

_CONFIGURE = """
./configure --prefix="$MPI_HOME" --with-rocm=/opt/rocm --enable-prte-prefix-by-default --disable-mpi-fortran \\
    --with-hwloc=internal --with-libevent=internal --with-pmix=internal --with-prrte=internal
"""

def openmpi():
    return once(_openmpi)

def openmpi_source():
    version = setting("openmpi_version", "5.0.10")
    if not find_all(r"^(?:[5-9]|\d\d)\.\d+\.\d+$", version):
        fail("openmpi_version is a release from 5.0.0 on, the first that knows ROCm, not `{}`".format(version))
    return url("{}/v{}/openmpi-{}.tar.gz".format(_RELEASES, line_of(version), version), unpack = True, strip = 1)

def _openmpi():
    base = build_tools() + [hip()]
    return derivation(
        name = "openmpi",
        base = base,
        compiler_cache = compilers(base),
        src = openmpi_source(),
        flags = with_ccache_links(TOOL_FLAGS),
        run = {"configure": _CONFIGURE, "build": "make", "install": "make install DESTDIR=/out"},
        resumable = True,
    )
