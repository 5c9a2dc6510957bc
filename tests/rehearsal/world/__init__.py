"""Everything that the release and nightly tracks fetch, as stand-ins on loopback."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import github, images, indexes, packages
from .files import CHECKOUT
from .project import Project
from .servers import Web, registry

# Those that the recipes and the stand-ins name.
HOSTS = [
    "github.com",
    "gitlab.com",
    "www.sqlite.org",
    "repo.amd.com",
    "stable.repo.amd.com",
    "dev.repo.amd.com",
    "nightly.repo.amd.com",
    "rocm.devreleases.amd.com",
    "rocm.nightlies.amd.com",
    "therock-nightly-artifacts.s3.amazonaws.com",
    "download.docker.com",
    "download.open-mpi.org",
    "downloadmirror.intel.com",
    "linux.mellanox.com",
]


class World:
    def __init__(self, stack: ExitStack):
        self.folder = Path(tempfile.mkdtemp(prefix="rdrv-rehearsal.", dir=_scratch()))
        stack.callback(_remove, self.folder)
        cache = Path(os.environ.get("REHEARSAL_CACHE") or self.folder / "cache").resolve()
        self.store = cache / "store"
        self.web = stack.enter_context(Web(self.folder / "web"))
        self.registry = stack.enter_context(registry(self.folder / "registry"))

        self.rocm = images.publish(cache, self.store, self.registry)
        images.publish_python(cache, self.web.root)
        packages.publish_ubuntu(self.web.root)
        packages.publish_nightlies(self.web.root, self.rocm)
        indexes.publish(self.web.root)
        self.github = github.GitHub(self.web.root, images.hip_version(self.rocm))

    def project(self, track: str | None) -> Project:
        """The shipped recipes, with no lock, and no configuration but the mirrors."""
        mirrors = {f"https://{host}/": f"{self.web.address}/{host}/" for host in HOSTS}
        mirrors["http://archive.ubuntu.invalid/"] = f"{self.web.address}/ubuntu-archive/"
        mirrors["docker.io/"] = f"{self.registry}/"
        return Project.create(Path(tempfile.mkdtemp(dir=self.folder)), self.store, track, mirrors)


@functools.cache
def world() -> World:
    stack = ExitStack()
    atexit.register(stack.close)
    return World(stack)


@functools.cache
def _built(track: str) -> Project:
    project = world().project(track)
    project.realise("final.gfx1201", "final.gfx900")
    return project


def built(track: str) -> Project:
    """A project of the caller's own, whose lock and store hold the images for two arches."""
    project = world().project(track)
    shutil.copy(_built(track).lock, project.lock)
    return project


def _scratch() -> str:
    # /tmp may be too small, or in memory.
    return os.environ.get("TMPDIR", "/var/tmp")


def _remove(folder: Path):
    subprocess.run([CHECKOUT / "tests/remove-tree", folder], check=True)
