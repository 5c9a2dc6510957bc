"""Two apt repositories: Ubuntu's archive, and AMD's nightly feed."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from email.utils import formatdate
from pathlib import Path

from .files import write, write_all

FEED = "nightly.repo.amd.com/rocm/core/packages/deb"
OLD_FEED = "rocm.nightlies.amd.com/packages-multi-arch/deb"


def _program(command: str) -> str:
    return f'#!/bin/sh\nexec {command} "$@"\n'


_HIDDEN = "/usr/lib/stand-in"

# A build finds a tool or a header only if its recipe asks for the package.
_UBUNTU = {
    "build-essential": {
        "usr/bin/cc": _program(f'"$(readlink -f {_HIDDEN}/llvm)/bin/clang"'),
        "usr/bin/c++": _program(f'"$(readlink -f {_HIDDEN}/llvm)/bin/clang++"'),
    },
    "ccache": {
        "usr/bin/ccache": _program(f"{_HIDDEN}/bin/ccache"),
        "usr/lib/ccache/cc": _program("/usr/bin/ccache /usr/bin/cc"),
        "usr/lib/ccache/c++": _program("/usr/bin/ccache /usr/bin/c++"),
    },
    "cmake": {"usr/bin/cmake": _program(f"{_HIDDEN}/bin/cmake")},
    "ninja-build": {"usr/bin/ninja": _program(f"{_HIDDEN}/bin/ninja")},
    "git": {"usr/bin/git": _program("echo git version 2.50.0")},
    "patch": {"usr/bin/patch": _program("false")},
    "libdrm-dev": {"usr/include/libdrm/drm.h": ""},
    "libjpeg-dev": {"usr/include/jpeglib.h": ""},
    "libopenblas-dev": {"usr/include/openblas_config.h": ""},
    "libpng-dev": {"usr/bin/libpng-config": _program("true")},
    "libwebp-dev": {"usr/include/webp/decode.h": ""},
    "libmsgpack-cxx-dev": {
        "usr/lib/x86_64-linux-gnu/cmake/msgpack-cxx/msgpack-cxx-config.cmake": (
            "add_library(msgpack-cxx INTERFACE IMPORTED)\n"
        )
    },
}
_EMPTY = [
    "ca-certificates",
    "curl",
    "gnupg2",
    "libatomic1",
    "libflac-dev",
    "libfreetype-dev",
    "libgomp1",
    "libjpeg-turbo-progs",
    "libopenblas0",
    "libopus-dev",
    "libprotobuf-dev",
    "libsndfile1",
    "libtiff-dev",
    "libvorbis-dev",
    "pkg-config",
]

# Which package takes a path of `core-X.Y`. The last takes the rest.
_ROCM = {
    "amdrocm-llvm": ["lib/llvm", "llvm", "share/therock"],
    "amdrocm-llvm-dev": ["lib/cmake/AMDDeviceLibs"],
    "amdrocm-runtime-dev": ["include/hip", "lib/cmake/hip"],
    "amdrocm-core-dev": ["include"],
    "amdrocm-hpc-sdk": ["."],
}


def publish_ubuntu(web: Path):
    with tempfile.TemporaryDirectory(dir=web.parent) as scratch:
        for name, files in (_UBUNTU | {name: {} for name in _EMPTY}).items():
            write_all(Path(scratch, name), files | {f"usr/share/doc/{name}/README": ""})
        _publish(web / "ubuntu-archive/ubuntu", Path(scratch), "1")


def publish_nightlies(web: Path, rocm: Path):
    """Run 100 is the newest whole build: as text, 99 sorts after it, and 101 is still uploading."""
    for build in ["20260902-99", "20260903-101"]:
        write(web / FEED / build / "pool/index.html", "")
    write(web / FEED / "20260902-99/dists/stable/index.html", _page(["Release"]))
    publish_nightly(web, rocm, "20260902-100", "10.1")
    shutil.copytree(
        web / FEED / "20260902-100", web / OLD_FEED / "20260822-50", copy_function=os.link
    )
    write(web / OLD_FEED / "index.html", _page(["20260822-50/index.html"]))


def publish_nightly(web: Path, rocm: Path, build: str, line: str, changes: dict | None = None):
    """Every build differs from the last in what AMD's do: its manifest, and HIP's version."""
    with tempfile.TemporaryDirectory(dir=web.parent) as scratch:
        core = Path(scratch, "core")
        shutil.copytree(rocm, core, symlinks=True)
        write(core / ".info/version", f"{line}.0\n")
        write(core / "share/therock/therock_manifest.json", f'{{"github_run_id": "{build}"}}\n')
        with open(core / "include/hip/hip_version.h", "a") as header:
            header.write(f"// {build}\n")
        write_all(core, changes or {})
        for name, paths in _ROCM.items():
            for path in paths:
                target = Path(scratch, "packages", name, f"opt/rocm/core-{line}", path)
                target.parent.mkdir(parents=True, exist_ok=True)
                (core / path).rename(target)
        _publish(web / FEED / build, Path(scratch, "packages"), f"{line}.0~{build}")
    _list_builds(web)


def withdraw_nightly(web: Path, build: str):
    shutil.rmtree(web / FEED / build)
    _list_builds(web)


def _list_builds(web: Path):
    builds = sorted(it.name for it in (web / FEED).iterdir() if it.is_dir())
    write(web / FEED / "index.html", _page([f"{build}/index.html" for build in builds]))


def _page(links: list[str]) -> str:
    return "".join(f'<tr><td><a href="{link}">{link}</a></td></tr>\n' for link in links)


def _publish(repository: Path, packages: Path, version: str):
    """Makes a package of each folder in `packages`. Its `DEBIAN/control` may hold more fields."""
    (repository / "pool/main").mkdir(parents=True)
    index = ""
    for folder in sorted(packages.iterdir()):
        own = folder / "DEBIAN/control"
        control = (
            f"Package: {folder.name}\nVersion: {version}\nArchitecture: amd64\n"
            "Maintainer: rdrv\nDescription: a stand-in\n"
        ) + (own.read_text() if own.exists() else "")
        write(folder / "DEBIAN/control", control)
        name = f"pool/main/{folder.name}_{version}_amd64.deb"
        build = [
            "env",
            "SOURCE_DATE_EPOCH=1",
            "dpkg-deb",
            "-Znone",
            "--root-owner-group",
            "--build",
        ]
        subprocess.run([*build, folder, repository / name], check=True, stdout=subprocess.DEVNULL)
        data = (repository / name).read_bytes()
        index += f"{control}Filename: {name}\nSize: {len(data)}\nSHA256: {_sha256(data)}\n\n"

    suite, name = repository / "dists/stable", "main/binary-amd64/Packages"
    write(suite / name, index)
    write(
        suite / "Release",
        f"Suite: stable\nComponents: main\nArchitectures: amd64\nDate: {formatdate(0, usegmt=True)}\n"
        f"SHA256:\n {_sha256(index.encode())} {len(index)} {name}\n",
    )
    write(suite / "index.html", _page(["Release", "main/index.html"]))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
