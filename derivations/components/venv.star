"""The image's two virtual environments, filled offline from wheels.

A platform describes its Python as a struct of `program`, the interpreter's path; `base`, trees that
hold it and uv; and `common`, the wheels that both environments have.
"""

ORT_VENV = "/opt/venv"
TORCH_VENV = "/opt/venv-torch"

# Nothing is resolved, since the lock has done that. Source archives come last, as they need
# setuptools. The installer's metadata would record the time, and paths that the image lacks.
_FILL = r"""
export UV_NO_CACHE=1 UV_OFFLINE=1 UV_LINK_MODE=copy UV_NO_INSTALLER_METADATA=1 PYTHONDONTWRITEBYTECODE=1
[ -e {venv}/pyvenv.cfg ] || uv venv --python {program} {venv}
for folder in {folders}; do
    for pattern in '*.whl' '*.tar.gz'; do
        find "$folder" -name "$pattern" -exec \
            uv pip install --python {venv} --no-index --no-deps --no-build-isolation {{}} +
    done
done
"""

# For a step with uv's wheel as the input `uv`. It takes the path of a Python.
UNPACK_UV = """
{} -B -m zipfile --extract /in/uv/uv-*.whl /tmp/uv
install -m 755 /tmp/uv/uv-*.data/scripts/* /out/usr/local/bin
"""

def fill_venv(program, venv, inputs):
    """A phase that makes `venv` if need be, and installs the wheels of the named inputs in order."""
    return _FILL.format(program = program, venv = venv, folders = " ".join(["/in/" + name for name in inputs]))

def common_wheels_for(version):
    """What both environments hold, in one version."""
    return wheels(name = "venv", requirements = ["numpy", "pip"], python = version)

def torch_environment(arch, python, shared, own):
    """/opt/venv-torch, from `shared`, a tree of wheels for all arches, and `own`, a dict of such trees for this one.

    It has `layers`, of which arches share the first, and as `inputs` all its wheels but the common ones.
    """
    first = _layer("torch-venv-shared", None, python, [], {"common": python.common, "shared": shared})
    return struct(layers = [first, _layer("torch-venv", arch, python, [first], own)], inputs = {"shared": shared} | own)

def _layer(name, arch, python, below, inputs):
    return derivation(
        name = name,
        base = python.base + below,
        inputs = inputs,
        arch = arch,
        capture = TORCH_VENV,
        run = fill_venv(python.program, TORCH_VENV, inputs),
    )

def requirements(text):
    """The requirements in a `requirements.txt`, without its comments and options."""
    lines = [line.split("#")[0].strip() for line in text.splitlines()]
    return [line for line in lines if line and not line.startswith("-")]
