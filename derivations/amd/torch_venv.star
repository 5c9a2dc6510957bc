"""/opt/venv-torch, in layers that neither MIGraphX nor a new ROCm base makes again."""

load("../rocm_base.star", "rocm_base")
load("companions.star", "torchaudio", "torchvision")
load("python.star", "python")
load("torch_wheels.star", "pytorch")
load("venv.star", "TORCH_VENV", "common_wheels", "fill")

def torch_venv(arch):
    """Its `layers`, of which arches share the first, and as `inputs` all its wheels but `common_wheels`."""
    torch = pytorch(arch)
    own = {"torch": torch.own, "torchvision": torchvision(arch), "torchaudio": torchaudio(arch)}
    shared = _layer("torch-venv-shared", None, [], {"common": common_wheels(), "shared": torch.shared})
    return struct(layers = [shared, _layer("torch-venv", arch, [shared], own)], inputs = {"shared": torch.shared} | own)

def _layer(name, arch, below, inputs):
    return derivation(
        name = name,
        base = [rocm_base().os.root, python()] + below,
        inputs = inputs,
        arch = arch,
        capture = TORCH_VENV,
        run = fill(TORCH_VENV, inputs),
    )
