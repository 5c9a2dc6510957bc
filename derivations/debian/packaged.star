"""The components that Debian has ready-made: ONNX Runtime and PyTorch for the CPU, and MIGraphX."""

load("../apt.star", "install")
load("../components/venv.star", "ORT_VENV", "TORCH_VENV")
load("../sdk/packages.star", "without_hip")
load("rocm.star", "rocm")

def venv(path):
    """A phase that makes a virtual environment which sees Debian's Python packages."""
    return "python3 -m venv --system-site-packages {}".format(path)

def ort():
    return install(
        name = "ort",
        on = rocm(),
        packages = ["ca-certificates", "python3-onnxruntime", "python3-venv"],
        after = {
            "venv": venv(ORT_VENV),
            "check": ORT_VENV + "/bin/python3 -c 'import onnxruntime'",
        },
    )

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

def has_migraphx(arch):
    return all([it in setting("migraphx_arches", []) for it in arch.split(";")])

def migraphx():
    return install(
        name = "migraphx",
        on = pytorch(),
        packages = ["libmigraphx-c3", "migraphx"],
        after = {"link": "ln -s ../../../usr/bin/migraphx-driver /opt/rocm/bin/"},
    )
