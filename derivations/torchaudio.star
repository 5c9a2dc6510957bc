"""torchaudio: AMD's wheel of torch's own ROCm build, else a build against that torch."""

load("amd/companion.star", "build_companion")
load("amd/prebuilt.star", "torchaudio_wheels")
load("amd/tiers.star", "LAST_TORCHAUDIO", "companion_choice", "torch_choice")
load("amd/torch_wheels.star", "pytorch")
load("amd/upstream.star", "github")
load("amd/versions.star", "line_of", "numbers")

_FLAGS = {
    "USE_CUDA": "0",
    "USE_ROCM": "1",
    # Older versions download both.
    "BUILD_SOX": "0",
    "USE_FFMPEG": "0",
}

def torchaudio(arch):
    """A tree with its wheel."""
    choice = companion_choice("torchaudio", arch)
    if choice["tier"] != "source":
        return torchaudio_wheels(choice, torch_choice(arch))
    return build_companion("torchaudio", arch, lambda: _branch_for(pytorch(arch).version), _FLAGS)

def _branch_for(torch_version):
    if numbers(torch_version) < LAST_TORCHAUDIO:
        return github("pytorch/audio"), "release/" + line_of(torch_version)
    return github("ROCm/audio"), "release/2.11.0.2"
