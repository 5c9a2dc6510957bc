"""/opt/venv-torch, from AMD's wheels or our own."""

load("../components/venv.star", "torch_environment")
load("companions.star", "torchaudio", "torchvision")
load("torch_wheels.star", "pytorch")
load("venv.star", "venv_python")

def torch_venv(arch):
    torch = pytorch(arch)
    own = {"torch": torch.own, "torchvision": torchvision(arch), "torchaudio": torchaudio(arch)}
    return torch_environment(arch, venv_python(), torch.shared, own)
