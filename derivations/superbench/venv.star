"""The image's last layer: `sb` and Transformer Engine beside PyTorch, checked in the image that they complete."""

load("../amd/python.star", "PYTHON_VERSION")
load("../amd/torch_wheels.star", "pytorch")
load("../amd/venv.star", "fill")
load("../components/venv.star", "TORCH_VENV")
load("package.star", "superbench_requirements", "superbench_wheels")
load("transformer_engine.star", "transformer_engine", "transformer_engine_requirements")

# These have no wheel, and what a source archive needs is not followed.
_SDISTS = {"antlr4-python3-runtime": [], "tcping": ["click", "prettytable", "six"]}

# The monitor imports amdsmi, which must be of the ROCm that is loaded: torch's own, if it has one.
_ADD_AMDSMI = """
printf '%s/share/amd_smi\\n' _rocm_sdk_core /opt/rocm > "$VIRTUAL_ENV/lib/python{}/site-packages/amdsmi.pth"
""".format(PYTHON_VERSION)

# A login by SSH does not inherit the container's variables.
_KEEP_VARIABLES = "env | grep -E '^(PATH|ROCM_PATH|SB_[A-Z_]*|VIRTUAL_ENV)=' | sort > /etc/environment"

# The image's check looks only at what has to do with GPUs.
_CHECK = """
export PYTHONDONTWRITEBYTECODE=1
ldd "$SB_MICRO_PATH"/bin/* "$MPI_HOME"/bin/* > /tmp/needs 2>&1 || true
if grep -F 'not found' /tmp/needs; then
    echo "a tool needs a library that the image lacks" >&2
    exit 1
fi
python3 -c 'import transformer_engine.pytorch'
HOME=/tmp sb --help > /dev/null
"""

def venv_layer(arch, below, env):
    """`below` and `env` are the image's other layers and its variables."""
    inputs = {"run": _run_wheels(arch), "superbench": once(superbench_wheels), "transformer-engine": transformer_engine(arch)}
    return derivation(
        name = "superbench-venv",
        base = below,
        inputs = inputs,
        arch = arch,
        capture = "/",
        flags = env,
        run = {"venv": fill(TORCH_VENV, inputs), "amdsmi": _ADD_AMDSMI, "variables": _KEEP_VARIABLES, "check": _CHECK},
        # Its base has Intel's MLC, and its output nothing of that.
        public = True,
    )

def _run_wheels(arch):
    torch = pytorch(arch)
    wanted = superbench_requirements() + transformer_engine_requirements()
    needed = [it for it in wanted if _name(it) not in ["torch", "torchvision"]]
    return wheels(
        name = "superbench-run-" + torch.version,
        requirements = needed + [more for it in needed for more in _SDISTS.get(_name(it), [])],
        on = torch.shared,
        sdists = _SDISTS.keys(),
    )

def _name(requirement):
    return find_all(r"^[\w.-]*", requirement)[0]
