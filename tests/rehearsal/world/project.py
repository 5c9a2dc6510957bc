"""Running rdrv in a project, as a user would."""

import json
import os
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

from .files import CHECKOUT, write

_NIGHTLY = tomllib.loads((CHECKOUT / "derivations/tracks/nightly.toml").read_text())
_TRACK_VARIABLES = {"ROCM_RELEASE", *_NIGHTLY["variables"]}


@dataclass
class Project:
    folder: Path
    store: Path
    track: str | None

    @classmethod
    def create(cls, folder: Path, store: Path, track: str | None, mirrors: dict[str, str]):
        no_locks = shutil.ignore_patterns("*.lock")
        shutil.copytree(CHECKOUT / "derivations", folder / "derivations", ignore=no_locks)
        shutil.copytree(CHECKOUT / "patches", folder / "patches")
        lines = [f'"{prefix}" = "{mirror}"\n' for prefix, mirror in mirrors.items()]
        write(folder / "rdrv.toml", "[mirrors]\n" + "".join(lines))
        return cls(folder, store, track)

    @property
    def lock(self) -> Path:
        return self.folder / f"derivations/tracks/{self.track}.lock"

    def attempt(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        inherited = {name: it for name, it in os.environ.items() if name not in _TRACK_VARIABLES}
        own = {
            # Should an address miss the mirrors, git stops before it connects.
            "GIT_ALLOW_PROTOCOL": "file:http",
            "RDRV_STORE": str(self.store),
            "XDG_CACHE_HOME": str(self.folder / ".cache"),
        }
        track = ["--track", self.track] if self.track else []
        return subprocess.run(
            [os.environ["RDRV"], *track, *arguments],
            cwd=self.folder,
            env=inherited | own | {"AWS_EC2_METADATA_DISABLED": "true"} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def rdrv(self, *arguments: str, **variables: str) -> str:
        result = self.attempt(*arguments, **variables)
        if result.returncode:
            raise AssertionError(f"rdrv {' '.join(arguments)} failed:\n{result.stderr[-6000:]}")
        return result.stdout

    def plan(self, *arguments: str, **variables: str) -> dict:
        return json.loads(self.rdrv("plan", "--json", *arguments, **variables))

    def realise(self, *arguments: str) -> dict[str, str]:
        """The outcome of each step, by name."""
        report = json.loads(self.rdrv("realise", "--json", *arguments))
        return {step["name"]: step["outcome"] for step in report["steps"]}

    def result(self, target: str, *arguments: str, **variables: str) -> Path:
        self.rdrv("realise", target, *arguments, **variables)
        return self.folder / "result" / target

    def shell(self, image: str, script: str) -> str:
        return self.rdrv("run", image, "--", "sh", "-ec", script).strip()
