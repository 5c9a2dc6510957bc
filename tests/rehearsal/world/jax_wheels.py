"""AMD's wheels of JAX, on the stable index and the nightly one."""

import struct
import subprocess
import tempfile
from pathlib import Path

from . import World, indexes
from .files import stand_in
from .jax_sources import PYTHONS

ARCHES = ["gfx942", "gfx1201"]


def publish(world: World):
    library = _library(world.rocm)
    stable, nightly = world.web.root / indexes.STABLE, world.web.root / indexes.NIGHTLY
    for version in ["0.10.2+rocm10.0.0", "0.10.2+rocm10.0.1", "0.10.2+rocm10.1.0"]:
        _release(stable, version, PYTHONS, library)
    _release(stable, "0.11.0+rocm10.0.0", PYTHONS[1:], library)

    # The base is of 2 September. The upload of the day before broke off.
    for day, pythons in [(830, PYTHONS), (831, PYTHONS), (901, PYTHONS[:2]), (903, PYTHONS)]:
        _release(nightly, f"0.10.2+rocm10.1.0a20260{day}", pythons, library)


def _release(folder: Path, version: str, pythons: list[str], library: bytes):
    def code(kind: str, package: str) -> dict:
        files = stand_in(f"jax/jax/jaxlib/tools/{kind}")
        return {f"{package}/{name}": text for name, text in files.items()}

    def wheel(name: str, tag: str, files: dict, needs: list[str]):
        indexes.Index(folder).wheel(name, version, files, needs, tag=f"{tag}-linux_x86_64")

    entry_points = f"jax_rocm10_pjrt-{version}.dist-info/entry_points.txt"
    pjrt = code("pjrt", "jax_plugins/xla_rocm10") | {
        "jax_plugins/xla_rocm10/xla_rocm_plugin.so": library,
        entry_points: "[jax_plugins]\nrocm = jax_plugins.xla_rocm10\n",
    }
    wheel("jax-rocm10-pjrt", "py3-none", pjrt, [])
    plugin = code("plugin", "jax_rocm10_plugin")
    plugin |= {"jax_rocm10_plugin/__init__.py": "", "jax_rocm10_plugin/kernels.so": library}
    for python in pythons:
        abi = "cp" + python.replace(".", "")
        wheel("jax-rocm10-plugin", f"{abi}-{abi}", plugin, [f"jax-rocm10-pjrt=={version}"])


def _library(rocm: Path) -> bytes:
    """It needs the base's HIP, and has an offload bundle that names `ARCHES`."""
    targets = [f"hipv4-amdgcn-amd-amdhsa--{it}".encode() for it in ARCHES]
    bundle = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(targets))
    bundle += b"".join(struct.pack("<3Q", 256, 4, len(it)) + it for it in targets)
    bundle = bundle.ljust(256, b"\0") + b"code"
    source = f'.section .hip_fatbin, "a"\n.byte {",".join(map(str, bundle))}\n'
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        link = ["cc", "-shared", "-nostdlib", "-x", "assembler", "-", "-Wl,-z,noexecstack"]
        link += ["-Wl,--no-as-needed", f"-L{rocm}/lib", "-lamdhip64", "-o", path]
        subprocess.run(link, input=source, text=True, check=True)
        return path.read_bytes()
