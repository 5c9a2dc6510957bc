"""Python 3.12 and uv. Ubuntu's own Python is too new for the packages that users add to the image."""

load("../components/venv.star", "UNPACK_UV")
load("../rocm_base.star", "rocm_base")

PYTHON_VERSION = "3.12"
PYTHON_HOME = "/opt/python"

_RELEASES = "https://github.com/astral-sh/python-build-standalone/releases/download"

# The archive runs from anywhere, but tells those who build extensions of its builder's prefix and clang.
_PYTHON = r"""
home=/out$PYTHON_HOME
mkdir -p "$home" /out/usr/local/bin /out/usr/local/lib
cp -a /in/python/. "$home"
sed -i -E "s#([^[:alnum:]]|-[IL])/install\b#\1$PYTHON_HOME#g; s#'clang\+\+#'c++#g; s#'clang\b#'cc#g" \
    "$home"/lib/python3.*/_sysconfigdata_*.py "$home"/bin/python3.*-config

# MIGraphX's module is linked against it.
for library in "$home"/lib/libpython3.*.so.*; do ln -s "${library#/out}" /out/usr/local/lib/; done
"""

# Bytecode that goes by a file's date would be stale in an image, where all dates are one.
_BYTECODE = """
find /out -name __pycache__ -prune -exec rm -r {} +
PYTHONHASHSEED=0 /in/python/bin/python3 -B -m compileall -q -j "$JOBS" --invalidation-mode checked-hash \\
    -s /out -p / -x '/tests?/' /out"$PYTHON_HOME"/lib/python3.*/
"""

def python():
    """A tree to stack on any of the systems."""
    return once(_python)

def _python():
    build = setting("python_build", "3.12.14+20260924")
    if not find_all(r"^3\.12\.\d+\+\d{8}$", build):
        fail("python_build is a release of python-build-standalone, as 3.12.14+20260924, not `{}`".format(build))
    archive = "cpython-{}-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz".format(build.replace("+", "%2B"))
    return derivation(
        name = "python",
        base = rocm_base().os.root,
        inputs = {
            "python": url("/".join([_RELEASES, build.split("+")[1], archive]), unpack = True, strip = 1),
            "uv": wheels(name = "uv", requirements = ["uv"], python = PYTHON_VERSION),
        },
        flags = {"PYTHON_HOME": PYTHON_HOME},
        run = {"python": _PYTHON, "bytecode": _BYTECODE, "uv": UNPACK_UV.format("/in/python/bin/python3")},
    )
