"""The tools that SuperBench takes from other projects than ROCm's libraries."""

load("../amd/parts.star", "hip")
load("../amd/upstream.star", "github", "pin_file")
load("../ccache.star", "compilers", "with_ccache_links")
load("../helpers.star", "bounded_make")
load("sources.star", "superbench_files")
load("toolchain.star", "SB_HOME", "TOOL_FLAGS", "build_tools")

_MAKE = """
mkdir -p "$SB_MICRO_PATH"
make -C third_party "$TARGET"
if [ ! -x "$SB_MICRO_PATH/bin/$PROGRAM" ]; then
    echo "SuperBench's third_party/Makefile made no $PROGRAM" >&2
    exit 1
fi
"""

# Its `assert` counts on a header that HIP no longer includes.
_BUS_BANDWIDTH = """
mkdir -p "/out$SB_MICRO_PATH/bin"
cd samples/1_Utils/hipBusBandwidth
offload=--offload-arch=$(echo "$ARCH" | tr ';' ',')
for name in hipBusBandwidth ResultDatabase; do
    ccache hipcc -O2 -include cassert "$offload" -c $name.cpp -o /tmp/$name.o
done
hipcc "$offload" $LDFLAGS /tmp/hipBusBandwidth.o /tmp/ResultDatabase.o -o "/out$SB_MICRO_PATH/bin/hipBusBandwidth"
"""

# An address, and the checksum that a Dockerfile tests it against.
_MLC = r"https://downloadmirror\.intel\.com/(\d+/mlc_v[\d.]+\.tgz)[^\n]*\n[^\n]*\b([0-9a-f]{64})\b"

def fio():
    return _from_submodule("fio", target = "fio", needs = "Makefile", program = "fio")

def perftest():
    return _from_submodule("perftest", target = "rocm_perftest", needs = "autogen.sh", program = "ib_write_bw", rocm = [hip()])

def _from_submodule(name, target, needs, program, rocm = []):
    """Runs one target of SuperBench's Makefile, which does nothing, in silence, if `needs` is missing."""
    folder = "third_party/" + name
    code = superbench_files(["third_party/Makefile", folder])
    if not glob(code, folder + "/" + needs):
        fail("SuperBench's submodule {} has no {}, so {} would be left out: set another superbench_ref".format(folder, needs, name))
    base = build_tools() + rocm
    return derivation(
        name = name,
        base = base,
        compiler_cache = compilers(base),
        src = code,
        capture = SB_HOME,
        flags = with_ccache_links(TOOL_FLAGS) | {"PROGRAM": program, "TARGET": target},
        run = bounded_make(_MAKE),
    )

def bus_bandwidth(arch):
    """Later versions of HIP lack this sample. It is compiled against the base's, as upstream does."""
    base = build_tools() + [hip()]
    return derivation(
        name = "hip-bus-bandwidth",
        base = base,
        compiler_cache = compilers(base),
        src = git(github("ROCm/HIP"), "rocm-5.5.0", paths = ["samples/1_Utils/hipBusBandwidth"]),
        arch = arch,
        flags = TOOL_FLAGS,
        run = _BUS_BANDWIDTH,
    )

def mlc():
    """Intel's Memory Latency Checker, as SuperBench pins it. Its licence keeps it out of caches."""
    files = superbench_files(["dockerfile"])
    for path in reversed(glob(files, "dockerfile/*.dockerfile")):
        for download, sha256 in find_all(_MLC, pin_file(files, path)):
            archive = url("https://downloadmirror.intel.com/" + download, sha256 = sha256, unpack = True, private = True)
            return select(archive, "mlc", under = "Linux", into = "usr/local/bin")
    fail("no Dockerfile of SuperBench has a checksum for Intel's MLC: set a newer superbench_ref")

def docker_client():
    """For the benchmarks that start containers on the host's daemon."""
    version = setting("docker_version", "29.6.2")
    if not find_all(r"^\d+\.\d+\.\d+$", version):
        fail("docker_version is a release, such as 29.6.2, not `{}`".format(version))
    archive = url("https://download.docker.com/linux/static/stable/x86_64/docker-{}.tgz".format(version), unpack = True)
    return select(archive, "docker", under = "docker", into = "usr/local/bin")
