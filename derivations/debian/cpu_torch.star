"""PyTorch, torchvision and torchaudio, in a virtual environment of their own."""

load("../apt.star", "install")
load("../sdk/packages.star", "without_hip")
load("ort.star", "ort", "venv")

TORCH_VENV = "/opt/venv-torch"

_CHECK = TORCH_VENV + "/bin/python3 -c 'import torch, torchaudio, torchvision'"

def pytorch():
    # PyTorch needs MPI, which would bring sid's HIP 6.
    is_old_hip_foreign = not setting("rocm_version").startswith("6.")
    return install(
        name = "pytorch",
        on = ort(),
        packages = [
            "python3-torch",
            "python3-torchaudio",
            "python3-torchvision",
            # Named so that apt does not choose all of systemd for the same job.
            "systemd-standalone-sysusers",
        ],
        after = {"venv": venv(TORCH_VENV), "check": _CHECK},
        **(without_hip(["libamdhip64-6"]) if is_old_hip_foreign else {})
    )
