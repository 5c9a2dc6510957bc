"""Building the wheels from ROCm/jax, with a Bazel that downloads nothing."""

load("../amd/parts.star", "libraries")
load("../amd/pins.star", "pins")
load("../amd/python.star", "PYTHON_VERSION")
load("../amd/toolchain.star", "BUILD_FLAGS", "REGISTER_LIBRARIES", "toolchain")
load("../amd/upstream.star", "commit_of", "github")
load("../helpers.star", "local_version")
load("downloads.star", "bazel_downloads", "requirements_lock")
load("settings.star", "jax_settings")

_ADDRESS = github("ROCm/jax")

# Bazel finds a file in its cache by checksum alone, whatever its address or name.
_FILL_CACHE = """
install -D -m 755 /in/bazel/* /tmp/bazel/bazel
for file in /in/downloads/*/*; do
    entry=/tmp/bazel/cache/content_addressable/sha256/$(sha256sum < "$file" | cut -c 1-64)
    mkdir -p "$entry"
    ln -sf "$file" "$entry/file"
done
"""

# Bazel runs a pip that ignores its environment, and takes the options of this file.
_POINT_PIP = r"""
sed -i -E '/^(-i|-f|--index-url|--extra-index-url|--find-links)\b/d' "$REQUIREMENTS_LOCK"
sed -i '1i --no-index\n--find-links=/in/wheels' "$REQUIREMENTS_LOCK"
"""

_STARTUP_OPTIONS = [
    # A server would outlive the signal that stops a step at its deadline.
    "--batch",
    "--bazelrc=build/rocm/rocm.bazelrc",
    "--output_user_root=/tmp/bazel/root",
]

# They follow upstream's own, and so win over its list of arches.
_OPTIONS = [
    "--config=rocm_release_wheel",
    "--jobs=$JOBS",
    # Bazel calls its compiler past ccache. rdrv keeps this folder along with ccache's entries.
    "--disk_cache=$CCACHE_DIR/bazel",
    "--noenable_bzlmod",
    "--repository_cache=/tmp/bazel/cache",
    "--experimental_repository_disable_download",
    # Else a file in the cache counts only if it came from the very same address.
    "--repo_env=BAZEL_HTTP_RULES_URLS_AS_DEFAULT_CANONICAL_ID=0",
    "--action_env=SOURCE_DATE_EPOCH",
    "--repo_env=ML_WHEEL_TYPE=release",
    "--repo_env=ML_WHEEL_VERSION_SUFFIX=+rocm.$LOCAL_VERSION",
    "--repo_env=ROCM_PATH=/opt/rocm",
    "--repo_env=TF_ROCM_AMDGPU_TARGETS=$targets",
    "--//jaxlib/tools:jaxlib_git_hash=$COMMIT",
]

_BUILD = r"""
targets=$(echo "$ARCH" | tr ';' ,)
python3 build/build.py build --wheels="$WHEEL" --python_version="$PYTHON" --output_path=/out \
    --bazel_path=/tmp/bazel/bazel --rocm_amdgpu_targets="$targets" --verbose{} || {{
    echo "if Bazel lacks a repository or a package, add it with --set jax_extra_downloads=NAME" >&2
    exit 1
}}
"""

# build.py copies what matches a pattern, and is content with nothing.
_CHECK = """
set -- /out/*.whl
if [ $# != 1 ] || [ ! -f "$1" ]; then
    echo "build.py did not leave one wheel, but: $(ls /out)" >&2
    exit 1
fi
"""

def built_wheels(arch):
    # PJRT holds nothing of Python's, but Bazel needs one. A fixed one keeps `jax_pythons` out of its key.
    return struct(
        pjrt = _build("jax-pjrt", "jax-rocm-pjrt", PYTHON_VERSION, arch),
        plugin = lambda python: _build("jax-plugin-cp" + python.replace(".", ""), "jax-rocm-plugin", python, arch),
        rocm_major = pins().line.split(".")[0],
    )

def _build(name, wheel, python, arch):
    commit = commit_of(_ADDRESS, jax_settings().ref)
    options = ["--bazel_startup_options=" + it for it in _STARTUP_OPTIONS] + ["--bazel_options=" + it for it in _OPTIONS]
    return derivation(
        name = name,
        base = toolchain() + [libraries()],
        compiler_cache = True,
        src = git(_ADDRESS, commit),
        patches = ["patches/jax/{}/*.patch".format(jax_settings().version)],
        inputs = bazel_downloads(_ADDRESS, commit, python),
        arch = arch,
        flags = BUILD_FLAGS | {
            "COMMIT": commit,
            "LOCAL_VERSION": local_version(arch),
            "PYTHON": python,
            "REQUIREMENTS_LOCK": requirements_lock(python),
            "WHEEL": wheel,
        },
        run = {
            "libraries": REGISTER_LIBRARIES,
            "downloads": _FILL_CACHE + _POINT_PIP,
            "build": _BUILD.format("".join([' \\\n    "{}"'.format(it) for it in options])),
            "check": _CHECK,
        },
        memory_per_job = "2G",
        resumable = True,
    )
