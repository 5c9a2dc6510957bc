"""What the `superbench` target fetches beyond the rest of the world. It is published on first use.

Where it needs another ROCm, index or archive than the other tests, it has its own behind a mirror.
"""

import functools
import json
import shutil
import tempfile
import tomllib
from pathlib import Path

from . import World, indexes, packages, superbench_packages, world
from .files import CHECKOUT, stand_in, write, write_all
from .project import Project
from .superbench_sources import Sources, project

ARCHES = ["gfx90a", "gfx942", "gfx950"]
NIGHTLY_RUN = "100"

_MANIFEST = "share/therock/therock_manifest.json"
_ARTIFACTS = "therock-nightly-artifacts.s3.amazonaws.com"
_OWN_HOSTS = [_ARTIFACTS, "linux.mellanox.com", "nightly.repo.amd.com", "stable.repo.amd.com"]


class SuperBenchWorld:
    def __init__(self, common: World):
        self.common = common
        self.web = common.web.root / "superbench"
        self.sources = Sources(common.github)
        self.commits = {it: self.sources.rocm_commits(it) for it in ["release", "nightly"]}

        superbench_packages.publish_ubuntu(self.web)
        superbench_packages.publish_doca(self.web)
        for index, sdk in [(indexes.STABLE, "10.0.0"), (indexes.NIGHTLY, "10.1.0a20260902")]:
            indexes.Index(self.web / index).release("2.14.0", sdk, ARCHES, "0.29.0", "2.11.0.2")

        rocm, nightly = self._publish_image(), self._manifest("nightly")
        build = f"20260902-{NIGHTLY_RUN}"
        packages.publish_nightly(self.web, rocm, build, "10.1", {_MANIFEST: nightly})
        write(
            self.web / _ARTIFACTS / f"{NIGHTLY_RUN}-linux/manifests/therock_manifest.json", nightly
        )

    def project(self, track: str) -> Project:
        """The shipped recipes, with no lock, and no configuration but the mirrors."""
        web, made = self.common.web.address, self.common.project(track)
        mirrors = tomllib.loads((made.folder / "rdrv.toml").read_text())["mirrors"]
        mirrors |= {f"https://{host}/": f"{web}/superbench/{host}/" for host in _OWN_HOSTS}
        mirrors["http://archive.ubuntu.invalid/"] = f"{web}/superbench/ubuntu-archive/"
        mirrors["docker.io/rocm/"] = f"{self.common.registry}/superbench/"
        lines = [f'"{prefix}" = "{mirror}"\n' for prefix, mirror in mirrors.items()]
        write(made.folder / "rdrv.toml", "[mirrors]\n" + "".join(lines))
        return made

    def _manifest(self, track: str) -> str:
        pins = [{"submodule_name": name, "pin_sha": it} for name, it in self.commits[track].items()]
        return json.dumps({"submodules": pins})

    def _publish_image(self) -> Path:
        """Pushes AMD's image with more of ROCm in it, and gives the folder of ROCm's files."""
        folder = Path(tempfile.mkdtemp(dir=self.common.folder))
        for name in ["rocm", "ubuntu"]:
            shutil.copytree(CHECKOUT / "tests/rehearsal/stand-ins/images" / name, folder / name)
        shutil.copytree(self.common.store.parent / "images/derivations", folder / "derivations")
        recipes = stand_in("images")["main.star"] + stand_in("superbench/image")["main.star"]
        write(folder / "derivations/main.star", recipes)
        manifest = {f"tree/{_MANIFEST}": self._manifest("release")}
        write_all(folder / "more", project("image/more") | manifest)

        images = Project(folder, self.common.store, "sid")
        images.rdrv(
            "push", "superbench-image", f"{self.common.registry}/superbench/dev-ubuntu-26.04"
        )
        return images.result("superbench-rocm").resolve()


@functools.cache
def superbench_world() -> SuperBenchWorld:
    return SuperBenchWorld(world())
