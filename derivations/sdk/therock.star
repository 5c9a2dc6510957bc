"""`sdk=therock`: ROCm built from source by AMD's super-project."""

load("../amd/toolchain.star", "BUILD_VENV")
load("../amd/upstream.star", "commit_of", "github")
load("../amd/versions.star", "line_of")
load("../ccache.star", "compilers")
load("../helpers.star", "bounded_make", "cmake", "transformed", "with_deep_stack")
load("therock_pins.star", "therock_pins")
load("venv.star", "environment")

_ADDRESS = github("ROCm/TheRock")
_PACKAGES = ["automake", "bison", "flex", "gfortran", "libegl-dev", "libtool", "make", "patchelf", "texinfo", "xxd"]

# The rest of what `fetch_sources.py` does: it needs a git checkout, and the network. A folder of
# patches is called after the name of its submodule.
_APPLY_OWN_PATCHES = r"""
for folder in patches/amd-mainline/*/; do
    path=$(git config --file .gitmodules "submodule.$(basename "$folder").path") || continue
    for patch in "$PWD/$folder"*.patch; do
        [ ! -e "$patch" ] || git -C "$path" apply --whitespace=nowarn "$patch"
    done
done
"""

# Some of its patch commands expect `build` in the source.
_PREPARE = r"""
printf %s "$FETCHING_LISTS" | xargs --no-run-if-empty --delimiter '\n' \
    sed -i -E '/^\s*#/! s#(\bURL\s+"?|\bset\(\w+\s+"?)https://#\1/in/downloads/#'
ln -sfT /tmp/build build
"""

_INSTALL = """
DESTDIR=/out cmake --install /tmp/build --component rocm
if [ ! -e /out/opt/rocm/bin/hipcc ]; then
    echo "TheRock built no hipcc: therock_features needs HIP_RUNTIME, or a library that does" >&2
    exit 1
fi
"""

_PATCHELF = """
mkdir -p /out/usr/local/bin
ccache c++ -std=c++17 -O2 -D_FILE_OFFSET_BITS=64 -c src/patchelf.cc -o /tmp/patchelf.o
c++ /tmp/patchelf.o -o /out/usr/local/bin/patchelf
"""

def therock_rocm(platform, arch):
    ref = setting("therock_ref", "") or _usual_ref()
    commit = commit_of(_ADDRESS, ref)
    pins = choose("therock", therock_pins, _ADDRESS, commit)
    for fetch in pins["unlocked"]:
        once(print, "TheRock's {} is not an archive at a plain address, and is not locked".format(fetch))
    tools = platform.tools("therock-tools", _PACKAGES)
    venv = environment(
        BUILD_VENV,
        "therock",
        platform.python,
        # CppHeaderParser is a source archive: it needs setuptools, and its need of ply is not followed.
        pins["requirements"] + ["ply", "setuptools"],
        sdists = ["cppheaderparser"],
        # Upstream's pin has no wheel for Python 3.14.
        overrides = {"pyyaml": ">=6.0.2"},
    )
    phases = cmake(_options(arch), prefix = "/opt/rocm")
    return derivation(
        name = "therock",
        base = tools + _patchelf(tools, pins["patchelf"]),
        # This serves its LLVM. What that LLVM compiles is not cached.
        compiler_cache = compilers(tools),
        src = transformed("therock-sources", tools, git(_ADDRESS, commit), _APPLY_OWN_PATCHES),
        patches = ["patches/therock/{}/*.patch".format(ref)],
        inputs = venv.inputs | _downloads(pins["archives"]),
        arch = arch,
        flags = {
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
            "FETCHING_LISTS": "\n".join(pins["lists"]),
            "PATH": "{}/bin:{}".format(BUILD_VENV, platform.path),
        },
        run = {
            "venv": venv.script,
            "prepare": _PREPARE,
            "configure": phases["configure"],
            "build": with_deep_stack(bounded_make(phases["build"])),
            "install": _INSTALL,
        },
        memory_per_job = "4G",
        resumable = True,
    )

def _usual_ref():
    return "therock-" + line_of(setting("rocm_version", "")) if setting("amd_stream", "") == "release" else "main"

def _options(arch):
    features = setting("therock_features", ["HIP_RUNTIME", "HIPIFY", "BLAS", "MIOPEN"])
    for feature in features:
        if not find_all(r"^[A-Z][A-Z0-9_]*$", feature):
            fail("therock_features takes what follows THEROCK_ENABLE_, such as BLAS or RCCL, not `{}`".format(feature))
    return {
        "BUILD_TESTING": "OFF",
        "THEROCK_AMDGPU_DIST_BUNDLE_NAME": arch.replace(";", "-"),
        "THEROCK_AMDGPU_TARGETS": "$ARCH",
        "THEROCK_ENABLE_ALL": "OFF",
    } | {"THEROCK_ENABLE_" + it: "ON" for it in sorted(features)}

def _downloads(archives):
    """An input with each archive at `<host>/<path>`. The build checks them against its own hashes."""
    placed = [
        select(url(address, sha256 = sha256 or None), into = address.removeprefix("https://").rpartition("/")[0])
        for address, sha256 in archives.items()
    ]
    return {"downloads": stack(placed)} if placed else {}

def _patchelf(tools, ref):
    """Released versions corrupt ROCm's split libraries, so TheRock pins a commit."""
    if not ref:
        return []
    src = git(github("NixOS/patchelf"), ref)
    return [derivation(name = "therock-patchelf", base = tools, compiler_cache = compilers(tools), src = src, run = _PATCHELF)]
