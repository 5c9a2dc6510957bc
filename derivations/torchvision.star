"""torchvision: AMD's wheel of torch's own ROCm build, else a build against that torch."""

load("amd/companion.star", "build_companion")
load("amd/prebuilt.star", "torchvision_wheels")
load("amd/tiers.star", "companion_choice", "torch_choice", "torchvision_for")
load("amd/torch_wheels.star", "pytorch")
load("amd/upstream.star", "github")
load("amd/venv.star", "common_wheels")
load("amd/versions.star", "dotted", "numbers")

_ADDRESS = github("pytorch/vision")

_FLAGS = {
    # On a machine without a GPU it would build for the CPU alone, in silence.
    "FORCE_CUDA": "1",
    "TORCHVISION_USE_NVJPEG": "0",
    "TORCHVISION_USE_VIDEO_CODEC": "0",
}

def torchvision(arch):
    """A tree of wheels: its own, and those that it needs beside torch's."""
    choice = companion_choice("torchvision", arch)
    if choice["tier"] != "source":
        return torchvision_wheels(choice, torch_choice(arch), arch)
    built = build_companion("torchvision", arch, lambda: _branch_for(pytorch(arch).version), _FLAGS)
    return stack(once(_run_wheels), built)

def _branch_for(torch_version):
    """A torch that is not yet released has no such branch."""
    branch = "release/" + dotted(torchvision_for(numbers(torch_version)))
    return _ADDRESS, branch if git_commit(_ADDRESS, branch) else "main"

def _run_wheels():
    return wheels(name = "torchvision-run", requirements = ["pillow"], on = common_wheels())
