"""AMD's fork of PyTorch, and what its pin files say."""

load("../components/venv.star", "requirements")
load("aotriton.star", "aotriton_pins")
load("pins.star", "pins")
load("python.star", "PYTHON_VERSION")
load("upstream.star", "commit_of", "github", "pin_file")
load("versions.star", "line_of")

_ADDRESS = github("ROCm/pytorch")

# system|project|package|branch|commit|address
_RELATED_COMMIT = r"(?m)^ubuntu\|pytorch\|(\w+)\|[^|]*\|([0-9a-f]{40})\|([^|\s]+)"

def torch_source():
    """`related` has the address and commit of each companion that AMD tests with this torch."""
    return once(_torch_source)

def _torch_source():
    commit = commit_of(_ADDRESS, "release/" + line_of(pins().torch) if pins().torch else "develop")
    pin_files = git(_ADDRESS, commit, submodules = False)

    # The build uses OpenBLAS.
    tools = [it for it in requirements(pin_file(pin_files, "requirements-build.txt")) if not it.startswith("mkl")]
    related = find_all(_RELATED_COMMIT, read(pin_files, "related_commits") or "")
    return struct(
        code = git(_ADDRESS, commit),
        version = pin_file(pin_files, "version.txt").strip(),
        tools = wheels(name = "pytorch-build", requirements = tools + ["build", "wheel"], python = PYTHON_VERSION),
        aotriton = aotriton_pins(pin_file(pin_files, "cmake/External/aotriton.cmake")),
        related = {name: (address, ref) for name, ref, address in related},
    )
