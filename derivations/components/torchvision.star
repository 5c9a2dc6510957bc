"""How torchvision is built, on every track that compiles it."""

load("torch_extension.star", "torch_extension")

_FLAGS = {
    # On a machine without a GPU it would build for the CPU alone, in silence.
    "FORCE_CUDA": "1",
    "TORCHVISION_USE_NVJPEG": "0",
    "TORCHVISION_USE_VIDEO_CODEC": "0",
}

def build_torchvision(arch, platform):
    return torch_extension("torchvision", arch, platform, _FLAGS)
