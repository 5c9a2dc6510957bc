"""SuperBench's Python package, `sb`, and what its `setup.py` asks for."""

load("../amd/python.star", "PYTHON_VERSION", "python")
load("../amd/toolchain.star", "BUILD_FLAGS", "BUILD_VENV")
load("../amd/upstream.star", "pin_file")
load("../amd/venv.star", "fill")
load("../rocm_base.star", "rocm_base")
load("sources.star", "superbench_files")

# Its setup.py imports pkg_resources, which setuptools 82 dropped, and checks for pip.
_TOOLS = ["packaging", "pip", "setuptools<82", "setuptools-scm", "wheel"]

_FROM_GIT = r"^([\w.-]+) @ git\+([^@\s]+)@(\S+)$"

def superbench_wheels():
    """A tree with its wheel, and those of the packages that it takes from git."""
    own = _wheel("superbench-package", superbench_files(["MANIFEST.in", "README.md", "setup.py", "superbench"]))
    others = [found for it in _requirements() for found in find_all(_FROM_GIT, it)]
    return stack(own, [_wheel(name, git(address, ref)) for name, address, ref in others])

def superbench_requirements():
    """Those that an index has, with the ones of the model benchmarks."""
    return [it for it in _requirements() if not find_all(_FROM_GIT, it)]

def _requirements():
    lines = pin_file(superbench_files(["setup.py"]), "setup.py").splitlines()
    text = "\n".join([line.split(" #")[0].rstrip() for line in lines])
    lists = find_all(r"(?s)(?:install_requires=|'torch': )\[(.*?)\],\n", text)
    if len(lists) != 2:
        fail("SuperBench's setup.py lists its requirements in an unknown way: set another superbench_ref")
    return find_all(r"'([^']+)'", "".join(lists))

def _wheel(name, code):
    return derivation(
        name = name,
        base = [rocm_base().os.root, python()],
        src = code,
        inputs = {"tools": once(_tools)},
        flags = BUILD_FLAGS,
        run = {"venv": fill(BUILD_VENV, ["tools"]), "build": "python3 setup.py bdist_wheel --dist-dir /out"},
    )

def _tools():
    return wheels(name = "superbench-build", requirements = _TOOLS, python = PYTHON_VERSION)
