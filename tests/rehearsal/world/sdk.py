"""AMD's SDK wheels and TheRock, both made of a folder of ROCm's files."""

import hashlib
import io
import json
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

from . import packages
from .files import stand_in, tarball, write
from .github import GitHub
from .indexes import STABLE

BUCKET = "rocm-third-party-deps.s3.us-east-2.amazonaws.com"
WHOLE, UNFINISHED = "10.0.7", "10.0.8"

_SYSTEM_LIBRARIES = ["libdrm-amdgpu1", "libdw1t64", "libelf1t64", "libnuma1"]
_THEROCK_TOOLS = [
    "automake",
    "bison",
    "flex",
    "gfortran",
    "libegl-dev",
    "libtool",
    "texinfo",
    "xxd",
]

# Ubuntu's own ROCm, and packages that need it.
_ROCM_TEAM = "Original-Maintainer: Debian ROCm Team\n"
_UBUNTUS_ROCM = {
    "libamdhip64-7": _ROCM_TEAM,
    "libhipblas-dev": _ROCM_TEAM,
    "libsolver-dev": "Depends: libhipblas-dev\n",
    "libspfft1": "Depends: libamdhip64-7 (>= 7)\n",
    "libucx0": "Depends: libamdhip64-7 (>= 7)\n",
}


def publish_packages(web: Path):
    """Adds to Ubuntu's archive what the SDKs ask for."""
    archive, index = web / "ubuntu-archive/ubuntu", "main/binary-amd64/Packages"
    listed = (archive / "dists/stable" / index).read_text()
    with tempfile.TemporaryDirectory(dir=web.parent) as scratch:
        folder, more = Path(scratch, "packages"), Path(scratch, "archive")
        for name in _SYSTEM_LIBRARIES + _THEROCK_TOOLS:
            if f"Package: {name}\n" not in listed:
                write(folder / name / f"usr/share/doc/{name}/README", "")
        write(folder / "make/usr/bin/make", "#!/bin/sh\nexit 1\n")
        write(folder / "patchelf/usr/bin/patchelf", "#!/bin/sh\necho a release\n")
        # The archive's git only tells its version, and TheRock's patches need one that works.
        (folder / "patchelf/usr/local/bin").mkdir(parents=True)
        shutil.copy(shutil.which("git"), folder / "patchelf/usr/local/bin")
        for name, fields in _UBUNTUS_ROCM.items():
            write(folder / name / "DEBIAN/control", fields)
        for name in ["libuct_cma.so.0", "libuct_rocm.so.0"]:
            write(folder / "libucx0/usr/lib/x86_64-linux-gnu/ucx" / name, "")
        packages._publish(more, folder, "99")
        shutil.copytree(more / "pool", archive / "pool", dirs_exist_ok=True)
        listed += (more / "dists/stable" / index).read_text()
    write(archive / "dists/stable" / index, listed)
    head = (archive / "dists/stable/Release").read_text().partition("SHA256:")[0]
    checksum = hashlib.sha256(listed.encode()).hexdigest()
    write(archive / "dists/stable/Release", f"{head}SHA256:\n {checksum} {len(listed)} {index}\n")


def publish_wheels(web: Path, rocm: Path):
    """`WHOLE` has kernels for two arches. Those of the newer `UNFINISHED` are not uploaded yet."""
    parts = {name: {} for name in ["core", "libraries", "device-gfx1100", "device-gfx1201"]}
    devel = io.BytesIO()
    with tarfile.open(fileobj=devel, mode="w") as archive:
        for path in sorted(it for it in rocm.rglob("*") if it.is_symlink() or it.is_file()):
            _distribute(rocm, path, parts, archive)
    parts["devel"] = {"rocm_sdk_devel/_devel.tar": (devel.getvalue(), 0o644)}
    for name, files in parts.items():
        if name.startswith("device-"):
            manifest = f"_rocm_sdk_libraries/.devel_links/{name.removeprefix('device-')}.json"
            files[manifest] = (json.dumps({"links": []}).encode(), 0o644)
        else:
            files[f"_rocm_sdk_{name}/__init__.py"] = (b"", 0o644)
            _write_wheel(web, name, UNFINISHED, {})
        _write_wheel(web, name, WHOLE, files)


def _distribute(rocm: Path, path: Path, parts: dict, devel: tarfile.TarFile):
    """Programs and libraries go into a runtime wheel, and `devel` links to them there."""
    place = path.relative_to(rocm)
    real = path.resolve().relative_to(rocm)
    arch = re.search(r"gfx\w+", str(place)) if "/library/" in str(place) else None
    if arch:
        kernels = parts.get(f"device-{arch[0]}", {})
        kernels[f"_rocm_sdk_libraries/{place}"] = (path.read_bytes(), path.stat().st_mode)
        return
    part = "libraries" if re.search("blas|MIOpen", real.name) else "core"
    is_runtime = path.is_file() and (".so" in real.name or "bin" in real.parts)
    member = tarfile.TarInfo(f"_rocm_sdk_devel/{place}")
    if is_runtime or path.is_symlink():
        target = f"_rocm_sdk_{part if is_runtime else 'devel'}/{real}"
        member.type = tarfile.SYMTYPE
        member.linkname = os.path.relpath(target, os.path.dirname(member.name))
        devel.addfile(member)
        if not path.is_symlink():
            parts[part][target] = (path.read_bytes(), path.stat().st_mode)
    else:
        member.size, member.mode = path.stat().st_size, path.stat().st_mode
        devel.addfile(member, io.BytesIO(path.read_bytes()))


def _write_wheel(web: Path, part: str, version: str, files: dict[str, tuple[bytes, int]]):
    stem = f"rocm_sdk_{part.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.4\nName: rocm-sdk-{part}\nVersion: {version}\n"
    files = files | {f"{stem}.dist-info/METADATA": (metadata.encode(), 0o644)}
    path = web / STABLE / f"rocm-sdk-{part}/{stem}-py3-none-linux_x86_64.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for name, (data, mode) in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            wheel.writestr(member, data)


def publish_therock(github: GitHub, rocm: Path):
    """Its compiler is a download, and is not compiled."""

    def undated(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mtime = 1_700_000_000
        return member

    notes = tarball("notes", {"notes.txt": "downloaded\n"})
    write(github.web / BUCKET / "notes-1.2.tar.gz", notes)
    prebuilt = github.web / BUCKET / "prebuilt.tar"
    with tarfile.open(prebuilt, "w") as archive:
        archive.add(rocm, "rocm", filter=undated)
    files = stand_in(
        "sdk/TheRock",
        BUCKET=BUCKET,
        NOTES_SHA512=hashlib.sha512(notes).hexdigest(),
        PATCHELF=github.commit("NixOS/patchelf", "heads/develop", stand_in("sdk/patchelf")),
        PREBUILT_SHA256=hashlib.sha256(prebuilt.read_bytes()).hexdigest(),
    )
    # As upstream's, this submodule's name is not its path. `commit` adds one that is.
    files[".gitmodules"] = (
        '[submodule "llvm-project"]\n'
        "path = compiler/amd-llvm\nurl = https://github.com/ROCm/llvm-project.git\n"
    )
    llvm = github.commit("ROCm/llvm-project", "heads/develop", {"state.txt": "broken\n"})
    for ref in ["heads/main", "tags/therock-10.0"]:
        github.commit(
            "ROCm/TheRock", ref, files, {"compiler/amd-llvm": ("ROCm/llvm-project", llvm)}
        )
