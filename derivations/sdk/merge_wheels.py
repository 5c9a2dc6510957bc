"""Puts a folder of AMD's SDK wheels back together as the install that they were cut from.

Each wheel has a part of it under `_rocm_sdk_<part>/`. Wheels cannot hold links, so `devel` keeps
its part in a tar file, with a link for each file of the other parts. AMD's code unpacks that on
first use, which no read-only tree allows, and makes hard links, which no image layer keeps.
"""

import posixpath
import re
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PART = re.compile(r"(?:[^/]+\.data/\w+/)?_rocm_sdk_\w+/(.+)")
DEVEL_ARCHIVE = re.compile(r"(?:^|/)rocm_sdk_devel/_devel\.tar(?:\.xz)?$")
PACKAGING = re.compile(r"__init__\.py|\.devel_links/.*")

Link = tuple[str, str | None]


def place_of(name: str) -> str | None:
    """Where a path of site-packages lies in the install, or None."""
    found = PART.fullmatch(posixpath.normpath(name))
    return found[1] if found and not PACKAGING.fullmatch(found[1]) else None


def write(path: Path, content: IO[bytes], mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o755 if mode & 0o100 else 0o644)


def unpack_devel(stream: IO[bytes], root: Path) -> Iterator[Link]:
    """Writes the files, and yields each link's place with that of its target."""
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            place = place_of(member.name)
            if place and member.isfile() and (content := archive.extractfile(member)):
                write(root / place, content, member.mode)
            elif place and (member.issym() or member.islnk()):
                start = posixpath.dirname(member.name) if member.issym() else ""
                yield place, place_of(posixpath.join(start, member.linkname))


def unpack_wheel(path: Path, root: Path) -> Iterator[Link]:
    with zipfile.ZipFile(path) as wheel:
        for member in wheel.infolist():
            place = place_of(member.filename)
            if DEVEL_ARCHIVE.search(member.filename):
                yield from unpack_devel(wheel.open(member), root)
            elif place and not member.is_dir():
                write(root / place, wheel.open(member), member.external_attr >> 16)


def merge(wheels: Path, root: Path) -> None:
    links = []
    for wheel in sorted(wheels.glob("rocm_sdk_*.whl")):
        own = list(unpack_wheel(wheel, root))
        if wheel.name.startswith("rocm_sdk_devel-") and not own:
            sys.exit(
                f"{wheel.name} has no _devel.tar of links: its layout is not known"
            )
        links += own
    for place, target in links:
        path = root / place
        if target and target != place and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(posixpath.relpath(target, posixpath.dirname(place) or "."))


if __name__ == "__main__":
    merge(*map(Path, sys.argv[1:]))
