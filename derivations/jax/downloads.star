"""What Bazel would download to build the wheels, as locked sources.

Addresses and checksums are upstream's. The lock holds them as one choice, and not the hundred
files that they were read from.
"""

load("../amd/upstream.star", "pin_file")
load("bazel/workspace.star", "constant", "read_workspace")
load("settings.star", "jax_settings")

# Upstream declares gigabytes that this build never asks for. The repositories that the workspace
# loads from are found; these are the others that it needs, if upstream has them.
_REPOSITORIES = """
    bazel_features bazel_skylib platforms proto_bazel_features rules_cc rules_java rules_license
    rules_pkg rules_proto rules_shell

    llvm18_linux_x86_64 sysroot_linux_x86_64_glibc_2_27 tar xz

    llvm-raw rocm_device_libs shardy spirv_headers spirv_llvm_translator stablehlo triton

    FP16 FXdiv XNNPACK cpuinfo ducc eigen_archive gemmlowp ml_dtypes_py onednn onednn_async
    pthreadpool slinky

    boringssl com_github_google_flatbuffers com_google_absl com_google_protobuf
    com_googlesource_code_re2 dlpack farmhash_archive highwayhash hwloc implib_so jsoncpp_git
    nanobind net_zstd org_brotli pybind11 riegeli robin_map snappy zlib

    com_envoyproxy_protoc_gen_validate com_github_cares_cares com_github_cncf_xds
    com_google_googleapis opencensus_proto
""".split()

# What rules_python runs pip with.
_PIP_TOOLS = "pypi__"

# Of the requirements, most are for tests and for CUDA.
_PACKAGES = ["build", "numpy", "packaging", "pyproject-hooks", "setuptools", "wheel"]

_BAZEL = "https://github.com/bazelbuild/bazel/releases/download/{0}/bazel-{0}-linux-x86_64"
_PLATFORM = "x86_64-unknown-linux-gnu"

def requirements_lock(python):
    return "build/requirements_lock_{}.txt".format(python.replace(".", "_"))

def bazel_downloads(address, commit, python):
    """The inputs of a build: `bazel` itself, `downloads` with a folder for each file, and `wheels`."""
    return once(_inputs, address, commit, python)

def _inputs(address, commit, python):
    settings = jax_settings()
    addresses = [it for it in settings.extra_downloads if "://" in it]
    names = [it for it in settings.extra_downloads if it not in addresses]
    pinned = choose("jax-downloads", _read_pins, address, commit, names)
    if pinned["version"] != settings.version:
        fail("{} is JAX {}, which contradicts jax_version={}".format(settings.ref, pinned["version"], settings.version))
    if python not in pinned["pythons"]:
        fail("{} builds for Python {}, and not for {}: change jax_pythons".format(
            settings.ref,
            ", ".join(pinned["pythons"]),
            python,
        ))

    own = pinned["pythons"][python]
    files = [url(it, sha256 = sha256) for it, sha256 in (pinned["files"] | own["files"]).items()] + map(url, addresses)
    return {
        "bazel": url(_BAZEL.format(pinned["bazel"])),
        # Many are called alike, as `v1.0.tar.gz`.
        "downloads": stack([select(file, into = str(number)) for number, file in enumerate(files)]),
        "wheels": wheels(name = "jax-build-" + python, requirements = own["packages"], python = python),
    }

def _read_pins(address, commit, extra):
    code = git(address, commit)
    if read(code, "WORKSPACE") == None:
        fail("this JAX has no WORKSPACE, and the downloads of Bazel's modules cannot be locked: take AMD's wheels, or 0.10")
    workspace = read_workspace(code)
    pythons, packages = {}, {}
    for lock in glob(code, requirements_lock("3.*")):
        for minor in find_all(r"_3_(\d+)\.txt$", lock):
            pinned = _pinned_packages(pin_file(code, lock))
            packages |= pinned
            pythons["3." + minor] = {
                "files": _interpreter(workspace, "3." + minor),
                "packages": [pinned[name] for name in pinned if name in _PACKAGES + map(_canonical, extra)],
            }
    for name in extra:
        if _canonical(name) not in packages and not (name in workspace.repositories and workspace.repositories[name].files):
            fail("jax_extra_downloads: no pin of `{}` was found in upstream's files: give its address instead".format(name))

    files = {}
    for name, repository in workspace.repositories.items():
        if name in workspace.loaded or name in _REPOSITORIES or name in extra or name.startswith(_PIP_TOOLS):
            files |= repository.files
    return {
        "bazel": _first(code, ".bazelversion", r"^\s*(\d+\.\d+\.\d+\w*)\s*$"),
        "files": files,
        "pythons": {python: it for python, it in pythons.items() if it["files"]},
        "version": _first(code, "jax/version.py", r'(?m)^_version = "(.+)"'),
    }

def _first(code, path, pattern):
    found = find_all(pattern, pin_file(code, path))
    return found[0] if found else fail("upstream's {} names no version".format(path))

def _canonical(package):
    return package.lower().replace("_", "-")

def _pinned_packages(lock):
    found = find_all(r"(?m)^([\w.-]+)(?:\[.*\])?==([\w.+!]+)", lock)
    return {_canonical(name): "{}=={}".format(name, version) for name, version in found}

def _interpreter(workspace, python):
    """The build of Python that rules_python would fetch, as a dict of one address or none."""

    def versions(name):
        value = constant(workspace, "@rules_python//python:versions.bzl", name)
        return value or fail("rules_python has no {} in python/versions.bzl, so its Pythons cannot be locked".format(name))

    version = versions("MINOR_MAPPING").get(python)
    release = versions("TOOL_VERSIONS").get(version)
    if not release:
        return {}
    path = release["url"].format(python_version = version, platform = _PLATFORM, build = "install_only", ext = "tar.gz")
    return {"{}/{}".format(versions("DEFAULT_RELEASE_BASE_URL"), path): release["sha256"][_PLATFORM]}
