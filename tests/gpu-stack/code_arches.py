"""Prints the arches of the GPU code in a library, as LLVM's own tools list them."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

LLVM = "/opt/rocm/llvm/bin"


def bundles(section):
    """LLVM 21 fails on the padding after a compressed bundle, so each is cut to its size."""
    for start in range(0, len(section), 4096):
        if section.startswith(b"CCOB", start):
            width = {2: 4, 3: 8}[section[start + 4]]
            size = int.from_bytes(section[start + 8 : start + 8 + width], "little")
            yield section[start : start + size]
        elif section.startswith(b"__CLANG_OFFLOAD_BUNDLE__", start):
            end = section.find(b"__CLANG_OFFLOAD_BUNDLE__", start + 1)
            yield section[start : end if end > 0 else None]


with tempfile.TemporaryDirectory() as folder:
    section, bundle = Path(folder, "section"), Path(folder, "bundle")
    dump = f"--dump-section=.hip_fatbin={section}"
    subprocess.run(
        [f"{LLVM}/llvm-objcopy", dump, sys.argv[1], f"{folder}/rest"], check=True
    )
    arches = set()
    for content in bundles(section.read_bytes()):
        bundle.write_bytes(content)
        command = [
            f"{LLVM}/clang-offload-bundler",
            "--list",
            "--type=o",
            f"--input={bundle}",
        ]
        arches.update(
            re.findall(r"gfx[0-9a-f]+", subprocess.check_output(command, text=True))
        )
    print(*sorted(arches))
