"""torchvision and torchaudio: AMD's wheels of torch's own ROCm build, else builds against that torch."""

load("../components/torchaudio.star", "build_torchaudio")
load("../components/torchvision.star", "build_torchvision")
load("prebuilt.star", "torchaudio_wheels", "torchvision_wheels")
load("python.star", "PYTHON_VERSION")
load("tiers.star", "LAST_TORCHAUDIO", "companion_choice", "torch_choice", "torchvision_for")
load("toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES")
load("torch_source.star", "torch_source")
load("torch_wheels.star", "pytorch", "torch_build_base")
load("upstream.star", "github", "pin_file")
load("venv.star", "common_wheels", "fill")
load("versions.star", "dotted", "line_of", "numbers")

# Older versions import pkg_resources, which setuptools 82 dropped.
_TOOLS = ["packaging", "setuptools<82", "wheel"]

def torchvision(arch):
    """torchvision's wheel, and those that it needs beside torch's."""
    choice = companion_choice("torchvision", arch)
    if choice["tier"] != "source":
        return torchvision_wheels(choice, torch_choice(arch), arch)
    return stack(once(_vision_run_wheels), build_torchvision(arch, _platform("torchvision", arch, _vision_branch)))

def torchaudio(arch):
    """torchaudio's wheel."""
    choice = companion_choice("torchaudio", arch)
    if choice["tier"] != "source":
        return torchaudio_wheels(choice, torch_choice(arch))
    return build_torchaudio(arch, _platform("torchaudio", arch, _audio_branch))

def _platform(name, arch, branch_for):
    """Where torch's source pins no commit, `branch_for(torch's version)` gives address and ref."""
    torch = pytorch(arch)
    address, ref = (None if torch.is_prebuilt else torch_source().related.get(name)) or branch_for(torch.version)
    inputs = {"common": common_wheels(), "shared": torch.shared, "torch": torch.own, "tools": once(_tools)}
    src = git(address, ref)
    return struct(
        base = torch_build_base(arch),
        inputs = inputs,
        flags = BUILD_FLAGS,
        src = src,
        patches = pin_file(src, "version.txt").strip(),
        prepare = {"libraries": REGISTER_LIBRARIES, "venv": fill(BUILD_VENV, inputs)},
    )

def _vision_branch(torch_version):
    """A torch that is not yet released has no such branch."""
    address, branch = github("pytorch/vision"), "release/" + dotted(torchvision_for(numbers(torch_version)))
    return address, branch if git_commit(address, branch) else "main"

def _audio_branch(torch_version):
    if numbers(torch_version) < LAST_TORCHAUDIO:
        return github("pytorch/audio"), "release/" + line_of(torch_version)
    return github("ROCm/audio"), "release/2.11.0.2"

def _tools():
    return wheels(name = "companion-build", requirements = _TOOLS, python = PYTHON_VERSION)

def _vision_run_wheels():
    return wheels(name = "torchvision-run", requirements = ["pillow"], on = common_wheels())
