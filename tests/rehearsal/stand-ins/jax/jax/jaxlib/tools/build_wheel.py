"""Runs where Bazel has put each repository under `external/`."""

import json
import subprocess
import sys
from pathlib import Path

sys.path += map(str, Path("external/pypi").glob("*.whl"))
from wheel.wheelfile import WheelFile

kind, folder, commit = sys.argv[1:]
config = json.loads(Path("external/local_config_rocm/config.json").read_text())
assert config["TF_NEED_ROCM"] and config["ML_WHEEL_TYPE"] == "release", config
assert Path("external/llvm18_linux_x86_64/lib/libtinfo.so.5").exists()
rocm = Path(config["ROCM_PATH"])
major = (rocm / ".info/version").read_text().split(".")[0]

arches = [f"--offload-arch={it}" for it in config["TF_ROCM_AMDGPU_TARGETS"].split(",")]
compiler = [rocm / "bin/amdclang++", "-nogpuinc", "-nogpulib", "-shared", "-fPIC", "--hip-link"]
link = [f"-L{rocm}/lib", "-lamdhip64", "-o", f"{folder}/library"]
subprocess.run([*compiler, *arches, "jaxlib/tools/kernel.hip", *link], check=True)
library = Path(folder, "library").read_bytes()

name, version = f"jax_rocm{major}_{kind}", "0.10.2" + config["ML_WHEEL_VERSION_SUFFIX"]
info = f"{name}-{version}.dist-info"
if kind == "pjrt":
    package, tag = f"jax_plugins/xla_rocm{major}", "py3-none"
    files = {
        f"{package}/xla_rocm_plugin.so": library,
        f"{info}/entry_points.txt": f"[jax_plugins]\nrocm = {package.replace('/', '.')}\n",
    }
else:
    package, tag = name, "{0}-{0}".format(Path("external/python/ABI").read_text())
    files = {f"{package}/kernels.so": library, f"{package}/__init__.py": ""}
files |= {f"{package}/{it.name}": it.read_text() for it in Path("jaxlib/tools", kind).iterdir()}
files[f"{package}/commit"] = commit
files[f"{info}/METADATA"] = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n"
files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}-linux_x86_64\n"
with WheelFile(f"{folder}/{name}-{version}-{tag}-linux_x86_64.whl", "w") as wheel:
    for path, content in files.items():
        wheel.writestr(path, content)
