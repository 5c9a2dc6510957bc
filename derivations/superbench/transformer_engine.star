"""AMD's Transformer Engine, built against the torch that the image will have."""

load("../amd/parts.star", "libraries")
load("../amd/python.star", "PYTHON_VERSION")
load("../amd/toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES")
load("../amd/torch_wheels.star", "pytorch")
load("../amd/upstream.star", "commit_of", "github", "pin_file")
load("../amd/venv.star", "common_wheels", "fill")
load("../ccache.star", "WRAP_HIPCC", "compilers", "with_ccache_links")
load("../components/venv.star", "TORCH_VENV", "requirements")
load("toolchain.star", "build_tools")

_ADDRESS = github("ROCm/TransformerEngine")
_ATTENTION = "transformer_engine/common/aotriton/CMakeLists.txt"
_TOOLS = ["packaging", "pybind11[global]", "setuptools<82", "wheel"]

# AMD's torch brings a ROCm of its own, and a process must not load the base's beside it.
_SDK_FOLDERS = [
    "{}/lib/python{}/site-packages/_rocm_sdk_{}/lib".format(TORCH_VENV, PYTHON_VERSION, part)
    for part in ["core", "libraries"]
]

_FLAGS = with_ccache_links(BUILD_FLAGS) | {
    "LDFLAGS": "-Wl,-rpath," + ":".join(_SDK_FOLDERS),
    "NVTE_FRAMEWORK": "pytorch",
    # composable_kernel's attention downloads its kernels, and takes hours if it cannot.
    "NVTE_FUSED_ATTN_CK": "0",
    # These two would ask git, and a source has no `.git`.
    "NVTE_NO_LOCAL_VERSION": "1",
    "NVTE_SKIP_SUBMODULE_CHECKS_DURING_BUILD": "1",
    "NVTE_USE_ROCM": "1",
    "ROCM_HOME": "/opt/rocm",
}

# It downloads AOTriton's kernels, and asks git for the commit of its runtime. Neither has an option.
_USE_LOCKED_AOTRITON = r"""
sed -i -E -e 's#https://[^"]*/releases/download/#file:///in/aotriton-images/#' \
    -e "s#get_git_commit\([^)]* AOTRITON_SHA\)#set(AOTRITON_SHA $AOTRITON_COMMIT)#" "$ATTENTION"
"""

_BUILD = 'MAX_JOBS=$JOBS NVTE_BUILD_MAX_JOBS=$JOBS CMAKE_BUILD_PARALLEL_LEVEL=$JOBS python3 setup.py bdist_wheel --dist-dir /out'

def transformer_engine(arch):
    """A tree with its wheel."""
    torch, attention = pytorch(arch), _attention(arch)
    inputs = {"common": common_wheels(), "shared": torch.shared, "torch": torch.own, "tools": once(_tools)}
    prepare = {"libraries": REGISTER_LIBRARIES, "ccache": WRAP_HIPCC, "venv": fill(BUILD_VENV, inputs)}
    base = build_tools() + [libraries()]
    return derivation(
        name = "transformer-engine",
        base = base,
        compiler_cache = compilers(base),
        src = git(_ADDRESS, _commit()),
        inputs = inputs | attention.inputs,
        arch = arch,
        flags = _FLAGS | attention.flags | {"NVTE_ROCM_ARCH": arch, "PYTORCH_ROCM_ARCH": arch},
        run = prepare | attention.phases | {"build": _BUILD},
        memory_per_job = "4G",
        resumable = True,
    )

def transformer_engine_requirements():
    files = _files(["build_tools/pytorch.py", "setup.py"])
    lists = find_all(r"(?s)install_reqs: List\[str\] = (\[.*?\])\n", pin_file(files, "setup.py"))
    lists += find_all(r"def install_requirements\(.*\n(?: .*\n|\n)*? +return ((?s)\[.*?\])\n", pin_file(files, "build_tools/pytorch.py"))
    if len(lists) != 2:
        fail("Transformer Engine lists its requirements in an unknown way: set another transformer_engine_ref")
    return find_all(r'"([^"]+)"', "".join(lists))

def has_fused_attention(arch):
    """One AOTriton serves all arches of a build, so it needs kernels for each."""
    return all(["amd-" + it in _aotriton_pins()["IMAGE_LIST"] for it in arch.split(";")])

def _commit():
    return commit_of(_ADDRESS, setting("transformer_engine_ref", "v2.15_rocm"))

def _files(paths):
    return git(_ADDRESS, _commit(), paths = paths)

def _tools():
    return wheels(name = "transformer-engine-build", requirements = _TOOLS, python = PYTHON_VERSION)

def _aotriton_pins():
    code = "\n".join([line.split("#")[0] for line in pin_file(_files([_ATTENTION]), _ATTENTION).splitlines()])
    pins = {name: find_all(r'"([^"]*)"', words) for name, words in find_all(r"set\(__AOTRITON_(\w+)\s([^)]*)\)", code)}
    for name in ["BASE_URL", "IMAGE_LIST", "IMAGE_SHA256_LIST", "VER"]:
        if not pins.get(name):
            fail("{} sets no __AOTRITON_{}: set another transformer_engine_ref".format(_ATTENTION, name))
    return pins

def _attention(arch):
    """What the build needs for AOTriton's fused attention, or to do without it."""
    if not has_fused_attention(arch):
        return struct(inputs = {}, flags = {"NVTE_FUSED_ATTN_AOTRITON": "0"}, phases = {})
    pins = _aotriton_pins()
    version, checksums = pins["VER"][0], dict(zip(pins["IMAGE_LIST"], pins["IMAGE_SHA256_LIST"]))
    stem = "{0}{1}/aotriton-{1}-images-".format(pins["BASE_URL"][0], version)
    images = [url("{}amd-{}.tar.gz".format(stem, it), sha256 = checksums["amd-" + it]) for it in arch.split(";")]

    # AOTriton makes a virtual environment for its code generator, and fills that with pip.
    needs = "3rdparty/aotriton/requirements.txt"
    generator = requirements(pin_file(_files([needs]), needs)) + ["setuptools", "wheel"]
    return struct(
        inputs = {
            "aotriton-images": select(stack(images), into = version),
            "aotriton-wheels": wheels(name = "aotriton-build", requirements = generator, python = PYTHON_VERSION),
        },
        flags = {
            "AOTRITON_COMMIT": commit_of(github("ROCm/aotriton"), version),
            "ATTENTION": _ATTENTION,
            "NVTE_FUSED_ATTN_AOTRITON": "1",
            "PIP_FIND_LINKS": "/in/aotriton-wheels",
            "PIP_NO_INDEX": "1",
        },
        phases = {"aotriton": _USE_LOCKED_AOTRITON},
    )
