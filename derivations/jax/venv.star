"""/opt/venv with JAX, in two layers: what all arches share, and the plugin."""

load("../amd/python.star", "python")
load("../amd/venv.star", "common_wheels", "fill")
load("../helpers.star", "SYSTEM_PATH")
load("../rocm_base.star", "rocm_base")
load("settings.star", "jax_settings")

_VENV = "/opt/venv"

# A wheel's version names its ROCm if it is AMD's, and its arch if it was built against this base.
_MATCH_BASE = """
line=$(cut -d . -f 1,2 /opt/rocm/.info/version)
set -- /in/plugin/*.whl
case $1 in *+rocm"$line".* | *+rocm.gfx*) exit 0 ;; esac
echo "the base has ROCm $line, which ${1##*/} is not for: try --set jax_from_source=true" >&2
exit 1
"""

_PLUGIN_NAME = """
cd "$VIRTUAL_ENV"/lib/python3.*/site-packages
plugin=$(echo jax_rocm*_plugin)
"""

# jaxlib before 0.11.1, and some PJRT wheels, look the plugin up in a list of names that ends at
# ROCm 7. They go on without it, and fail at the first call of a kernel.
_LIST_PLUGIN = _PLUGIN_NAME + r"""
for file in jaxlib/plugin_support.py jax_plugins/xla_rocm*/__init__.py; do
    grep -q "$plugin" "$file" || sed -i -E "s/\[(.)jax_rocm7_plugin\1/[\1$plugin\1, \1jax_rocm7_plugin\1/" "$file"
done
"""

# Without this, a package that wants a newer jax would get it, and lose the plugin.
_CONSTRAIN = """
uv pip freeze --no-cache --python "$VIRTUAL_ENV" | grep -E '^jax(lib|-rocm.*)?==' > "$PIP_CONSTRAINT"
"""

_CHECK = _PLUGIN_NAME + """
JAX_PLATFORMS=cpu python3 -B - "$plugin" <<'END'
import importlib, importlib.metadata, sys

# Imported by name, it says why it does not load. JAX would swallow that.
kernels = importlib.import_module(sys.argv[1] + "._linalg")

import jax.numpy
from jaxlib.plugin_support import import_from_plugin

assert import_from_plugin("rocm", "_linalg") is kernels, "jaxlib does not find the plugin"
(pjrt,) = importlib.metadata.entry_points(group="jax_plugins")
assert pjrt.load().rocm_plugin_extension, "PJRT does not find the plugin"
assert jax.numpy.arange(4).sum() == 6
END
"""

def jax_env():
    """The image's variables."""
    env = rocm_base().env
    return env | {
        "LLVM_PATH": "/opt/rocm/llvm",
        "PATH": "{}/bin:{}".format(_VENV, env.get("PATH", SYSTEM_PATH)),
        "PIP_CONSTRAINT": "/opt/pip-constraints.txt",
        # XLA compiles as it runs, with the device libraries that it finds there.
        "ROCM_PATH": "/opt/rocm",
        "UV_CONSTRAINT": "/opt/pip-constraints.txt",
        "UV_NO_CACHE": "1",
        "VIRTUAL_ENV": _VENV,
    }

def jax_venv(arch, below, plugin_wheels):
    """The layers that go on `below`, a system with ROCm and Python."""
    shared = once(_shared)
    plugin = derivation(
        name = "jax-venv",
        base = below + [shared],
        inputs = plugin_wheels,
        arch = arch,
        capture = "/",
        flags = jax_env(),
        run = {
            "match-base": _MATCH_BASE,
            "venv": ': > "$PIP_CONSTRAINT"' + fill(_VENV, plugin_wheels),
            "list-plugin": _LIST_PLUGIN,
            "constraints": _CONSTRAIN,
            "check": _CHECK,
        },
    )
    return [shared, plugin]

def _shared():
    """From 0.10 on, AMD builds neither jax nor jaxlib."""
    requirements = ["{}=={}".format(name, jax_settings().version) for name in ["jax", "jaxlib"]]
    inputs = {"common": common_wheels(), "jax": wheels(name = "jax", requirements = requirements, on = common_wheels())}
    return derivation(
        name = "jax-venv-shared",
        base = [rocm_base().os.root, python()],
        inputs = inputs,
        capture = _VENV,
        run = fill(_VENV, inputs),
    )
