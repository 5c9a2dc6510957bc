"""The sets of wheels behind a choice of `tiers.star` that is not `source`."""

load("indexes.star", "amd_indexes")
load("pins.star", "pins")
load("venv.star", "common_wheels")
load("versions.star", "parse_wheel_version")

def torch_host_wheels(choice):
    """torch and the SDK that it brings, without kernels. Arches with the same choice share them."""
    return once(_host_wheels, choice["stream"], choice["version"], choice.get("triton"))

def _host_wheels(stream, version, triton):
    sdk = "==" + parse_wheel_version(version).sdk
    overrides = {"rocm": sdk, "rocm-sdk-*": sdk}
    if triton:
        overrides |= {"amd-torch-device-*": "==" + version, "torch": "==" + version, "triton": "==" + triton}
    return wheels(
        name = "torch-" + version,
        # `rocm` is a source archive: it needs setuptools, and what else it needs is not followed.
        requirements = ["torch==" + version, "rocm", "rocm-sdk-core", "rocm-sdk-libraries", "setuptools"],
        on = common_wheels(),
        indexes = amd_indexes(stream, pins().line),
        overrides = overrides,
        sdists = ["rocm"],
    )

def torch_device_wheels(choice, arch):
    requirements = _with_devices("torch", choice, arch) + ["rocm-sdk-device-" + it for it in arch.split(";")]
    return wheels(name = _name("torch", arch), requirements = requirements, on = torch_host_wheels(choice))

def torchvision_wheels(choice, torch, arch):
    requirements = _with_devices("torchvision", choice, arch)
    return wheels(name = _name("torchvision", arch), requirements = requirements, on = torch_device_wheels(torch, arch))

def torchaudio_wheels(choice, torch):
    requirements = ["torchaudio==" + choice["version"]]
    return wheels(name = "torchaudio-" + torch["version"], requirements = requirements, on = torch_host_wheels(torch))

def _with_devices(name, choice, arch):
    """Only the extra knows the family wheels, with the attention kernels. gfx90c has neither."""
    devices = ["device-" + it for it in arch.split(";")]
    extras = ",".join([it for it in devices if it != "device-gfx90c"])
    names = ["{}[{}]".format(name, extras) if extras else name] + ["amd-{}-{}".format(name, it) for it in devices]
    return [it + "==" + choice["version"] for it in names]

def _name(package, arch):
    return "{}-{}".format(package, arch.replace(";", "+"))
