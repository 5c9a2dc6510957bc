"""How torchaudio is built, on every track that compiles it."""

load("torch_extension.star", "torch_extension")

_FLAGS = {
    "USE_CUDA": "0",
    "USE_ROCM": "1",
    # Older versions download both.
    "BUILD_SOX": "0",
    "USE_FFMPEG": "0",
}

def build_torchaudio(arch, platform):
    return torch_extension("torchaudio", arch, platform, _FLAGS)
