"""The stand-ins that are made of real programs: two images, ROCm's files, and Python."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from .files import CHECKOUT, STAND_INS, write
from .project import Project

_PYTHON = (
    "github.com/astral-sh/python-build-standalone/releases/download/20260924/"
    "cpython-3.12.14+20260924-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz"
)
_PYTHON_FILES = [
    "bin/python*",
    "include/python3.12",
    "lib/python3.12",
    "lib/libpython3.12.so*",
    *[
        f"lib/lib{name}.so*"
        for name in ["bz2", "crypto", "expat", "ffi", "lzma", "ssl", "uuid", "z"]
    ],
]
_UNUSED = re.compile(r"/(__pycache__|idlelib|lib2to3|test|tkinter)$|site-packages/|\.a$")


def publish(cache: Path, store: Path, registry: str) -> Path:
    """Pushes `ubuntu` and AMD's image, and gives the folder of ROCm's files."""
    folder = cache / "images"
    for name in ["rocm", "ubuntu"]:
        shutil.rmtree(folder / name, ignore_errors=True)
        shutil.copytree(STAND_INS / "images" / name, folder / name)
    write(folder / "derivations/main.star", (STAND_INS / "images/main.star").read_text())
    for name in ["apt.star", "debian/base.star"]:
        write(folder / "derivations" / name, (CHECKOUT / "derivations" / name).read_text())
    write(folder / "derivations/tracks/sid.toml", 'debian_suite = "sid"\n')

    project = Project(folder, store, "sid")
    project.rdrv("push", "ubuntu", f"{registry}/library/ubuntu")
    project.rdrv("push", "rocm-image", f"{registry}/rocm/dev-ubuntu-26.04", "--tag", "latest")
    return project.result("rocm").resolve()


def hip_version(rocm: Path) -> str:
    text = (rocm / "share/hip/version").read_text()
    return ".".join(re.findall(r"(?m)^HIP_VERSION_M(?:AJ|IN)OR=(\d+)", text))


def publish_python(cache: Path, web: Path):
    archive = cache / "python.tar.gz"
    if not archive.exists():
        _pack_python(cache / "python", archive)
    (web / _PYTHON).parent.mkdir(parents=True)
    (web / _PYTHON).symlink_to(archive)


def _pack_python(prefix: Path, archive: Path):
    """conda-forge's Python, laid out as python-build-standalone's, and with its build prefix."""
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, "python=3.12"], check=True)
    for path in [prefix / "bin/python3.12-config", *prefix.glob("lib/python3.12/_sysconfigdata*")]:
        text = path.read_text().replace(str(prefix), "/install")
        path.unlink()  # It may be a hard link into micromamba's own cache.
        write(path, text)

    partial = archive.with_suffix(".partial")
    with tarfile.open(partial, "w:gz", compresslevel=1) as tar:
        for path in sorted(path for pattern in _PYTHON_FILES for path in prefix.glob(pattern)):
            name = f"python/{path.relative_to(prefix)}"
            tar.add(path, name, filter=lambda it: None if _UNUSED.search(it.name) else it)
    partial.rename(archive)
    shutil.rmtree(prefix)
