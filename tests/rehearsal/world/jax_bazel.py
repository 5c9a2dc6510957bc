"""conda-forge's Bazel as one file that needs nothing else, like the one on Bazel's own page."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

# A tar archive follows it.
_HEAD = b"""#!/bin/sh
home=$(dirname "$0")/unpacked
[ -d "$home" ] || { mkdir "$home" && sed '1,/^exec /d' "$0" | tar -x -C "$home"; } || exit
export JAVA_HOME="$home/lib/jvm" LD_LIBRARY_PATH="$home/lib"
exec "$home/bin/bazel-real" "$@"
"""


def packed(cache: Path, version: str) -> Path:
    program = cache / f"bazel-{version}"
    if not program.exists():
        _pack(cache / "bazel", version, program)
    return program


def _pack(prefix: Path, version: str, program: Path):
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, f"bazel={version}"], check=True)
    needs = subprocess.check_output(["ldd", prefix / "bin/bazel-real"], text=True)
    libraries = [f"lib/{it}" for it in re.findall(rf"(\S+) => {re.escape(str(prefix))}/", needs)]

    partial = program.with_name("bazel.partial")
    with open(partial, "wb") as file:
        file.write(_HEAD)
        with tarfile.open(fileobj=file, mode="w|", dereference=True) as tar:
            for path in ["bin/bazel-real", "lib/jvm", *libraries]:
                tar.add(prefix / path, path)
    partial.rename(program)
    shutil.rmtree(prefix)
