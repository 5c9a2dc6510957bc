#!/usr/bin/env python3
"""Does what Bazel does with the stand-in of JAX, in a hundredth of the time.

It reads no Starlark: it is told which files each repository is made of, and wants them in its cache.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

CHECKSUMS = json.loads("""@CHECKSUMS@""")
LOADED = ["xla", "rules_ml_toolchain", "rules_python", "com_github_grpc_grpc", "pypi__pip"]

options = dict(it.partition("=")[::2] for it in sys.argv[1:])
configured = re.findall(
    rf"(?m)^build:{options['--config']} (.+)", Path(options["--bazelrc"]).read_text()
)
env = dict(it.split("=")[1:] for it in configured + sys.argv if it.startswith("--repo_env="))
python, external = env["HERMETIC_PYTHON_VERSION"], Path("external").resolve()


def cached(name: str) -> Path:
    file = Path(
        options["--repository_cache"], "content_addressable/sha256", CHECKSUMS[name], "file"
    )
    return file if file.exists() else sys.exit(f"Failed to download repository @@{name}")


used = re.findall(r'"@([\w-]+)//', Path("jaxlib/tools/BUILD.bazel").read_text())
for name in LOADED + used:
    external.mkdir(exist_ok=True)
    if name in ["local_config_rocm", "pypi"]:
        (external / name).mkdir()
        continue
    with tarfile.open(cached(name + python if name == "python" else name)) as archive:
        archive.extractall(external, filter="data")
    (external / "top").rename(external / name)
(external / "llvm18_linux_x86_64/lib").mkdir()
(external / "llvm18_linux_x86_64/lib/libtinfo.so.5").symlink_to(cached("libtinfo"))
(external / "local_config_rocm/config.json").write_text(json.dumps(env))
lock = Path(f"build/requirements_lock_{python.replace('.', '_')}.txt").resolve()
pip = [sys.executable, external / "pypi__pip/pip.py", lock, "wheel"]
subprocess.run(pip, cwd=external / "pypi", check=True)

(kind,) = re.findall(r"^//jaxlib/tools:jax_rocm_(\w+)_wheel$", sys.argv[-1])
folder, commit = f"bazel-bin/jaxlib/tools/dist/{kind}", options["--//jaxlib/tools:jaxlib_git_hash"]
os.makedirs(folder)
subprocess.run([sys.executable, "jaxlib/tools/build_wheel.py", kind, folder, commit], check=True)
