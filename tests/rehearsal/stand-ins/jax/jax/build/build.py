import argparse
import shutil
import subprocess
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("command", choices=["build"])
parser.add_argument("--wheels", choices=["jax-rocm-pjrt", "jax-rocm-plugin"], required=True)
for name in ["bazel_path", "output_path", "python_version", "rocm_amdgpu_targets"]:
    parser.add_argument(f"--{name}", required=True)
for name in ["bazel_options", "bazel_startup_options"]:
    parser.add_argument(f"--{name}", action="append", default=[])
parser.add_argument("--verbose", action="store_true")
args = parser.parse_args()

command = [args.bazel_path, *args.bazel_startup_options, "build"]
command += [f"--repo_env=HERMETIC_PYTHON_VERSION={args.python_version}", *args.bazel_options]
command += [f"//jaxlib/tools:{args.wheels.replace('-', '_')}_wheel"]
if subprocess.run(" ".join(command), shell=True, check=False).returncode:
    raise SystemExit("Bazel failed")
for wheel in Path("bazel-bin/jaxlib/tools/dist").glob("*/*.whl"):
    shutil.copyfile(wheel, Path(args.output_path, wheel.name))
