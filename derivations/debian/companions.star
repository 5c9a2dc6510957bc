"""What Debian gives the builds of torchvision and torchaudio: their source packages, and our torch."""

load("../apt.star", "install")
load("../components/torchaudio.star", "build_torchaudio")
load("../components/torchvision.star", "build_torchvision")
load("build_system.star", "BUILD_FLAGS")
load("source.star", "patched_source")
load("torch_build.star", "torch_tools", "torch_wheel")

_PACKAGES = [
    "libjpeg-dev",
    "libpng-dev",
    "libwebp-dev",
    "python3-pip",
    "python3-pkg-resources",
    # What torch needs in order to be imported.
    "python3-filelock",
    "python3-fsspec",
    "python3-jinja2",
    "python3-networkx",
    "python3-sympy",
]

_INSTALL_TORCH = 'python3 -m pip install --quiet --no-index --no-deps --no-compile --upgrade --target "$PYTHONPATH" /in/torch/*.whl'

def torchvision_wheel(arch):
    """torchvision's wheel, compiled with HIP."""
    return build_torchvision(arch, _platform("pytorch-vision", "torchvision_version", arch))

def torchaudio_wheel(arch):
    """torchaudio's wheel."""
    return build_torchaudio(arch, _platform("pytorch-audio", "torchaudio_version", arch))

def _platform(package, version_setting, arch):
    once(_check_pairing)
    source = once(patched_source, package, version_setting)
    return struct(
        base = [once(_tools).root],
        inputs = {"torch": torch_wheel(arch)},
        flags = BUILD_FLAGS | {"PYTHONPATH": "/tmp/torch"},
        src = source.src,
        patches = source.version,
        prepare = {"torch": _INSTALL_TORCH},
    )

def _check_pairing():
    """Else a companion would fail to compile, after all of PyTorch has."""
    torch = setting("pytorch_version")
    major, minor = find_all(r"\d+", torch)[:2]
    for name, line in [("torchaudio", [major, minor]), ("torchvision", ["0", str(int(minor) + 15)])]:
        version = setting(name + "_version")
        if find_all(r"\d+", version)[:2] != line:
            fail("PyTorch {} goes with {} {}, not {}".format(torch, name, ".".join(line), version))

def _tools():
    return install(name = "companion-tools", on = torch_tools(), packages = _PACKAGES)
