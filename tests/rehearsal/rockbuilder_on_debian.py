"""An imported RockBuilder list on the real debian track. `tests/real-rockbuilder` runs this."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from world import HOSTS, sdk
from world.files import CHECKOUT, Files
from world.github import GitHub
from world.inspection import gpu_code
from world.project import Project
from world.servers import Web

_FIXTURES = CHECKOUT / "tests/cli/fixtures/rockbuilder"
_CHANGES = "copied base submodule hipified"

# Nothing of the build is there but the library and the exported wheel.
_IMPORT_WHEEL = '''
load("sdk.star", "sdk")

def imported(arch):
    return derivation(
        name = "imported",
        base = sdk(arch).base + [select(targets["saxpy"](arch), "opt/rocm")],
        inputs = {"wheels": local("wheels")},
        run = """
python3 -m venv /tmp/venv
/tmp/venv/bin/pip install --no-index --no-deps /in/wheels/*.whl
/tmp/venv/bin/python -c 'import pysaxpy; print(pysaxpy.changes())' > /out/changes
""",
    )

targets = targets | {"imported": imported}
'''


def _repository(name: str) -> Files:
    return {it.name: it.read_text() for it in (_FIXTURES / "repositories" / name).iterdir()}


class OnDebian(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.install = Path(os.environ["ROCM_INSTALL"])
        folder = Path(tempfile.mkdtemp(dir=cls.install.parent))
        cls.web = cls.enterClassContext(Web(folder / "web"))
        cls.github = GitHub(cls.web.root, "7.2")
        origin = cls.github.commit("example/origin", "heads/develop", _repository("origin"))
        submodules = {"third_party/origin": ("example/origin", origin)}
        cls.github.commit("example/saxpy", "tags/v1.0", _repository("saxpy"), submodules)
        cls.github.commit("example/pysaxpy", "heads/main", _repository("pysaxpy"))

        mirrors = {f"https://{it}/": f"{cls.web.address}/{it}/" for it in [*HOSTS, sdk.BUCKET]}
        store = Path(os.environ["RDRV_STORE"])
        cls.project = Project.create(folder / "project", store, "debian", mirrors)
        lock = CHECKOUT / "derivations/tracks/debian.lock"
        if lock.exists():
            shutil.copy(lock, cls.project.lock)
        cls.project.rdrv("import", "rockbuilder", str(_FIXTURES / "apps/demo.apps"))
        with open(cls.project.folder / "derivations/main.star", "a") as main:
            main.write(_IMPORT_WHEEL)

    def installed_rocm(self) -> Path:
        if not self.install.exists():
            subprocess.run([CHECKOUT / "tests/rocm-install", self.install], check=True)
        return self.install

    def check(self, arch: str, *settings: str):
        project, options = self.project, [f"--set={it}" for it in settings]
        tree = project.result(f"demo.{arch}", *options)
        code = gpu_code((tree / "opt/rocm/lib/libsaxpy.so").read_bytes())
        self.assertEqual(code, set(arch.split("+")))

        wheels = project.folder / "wheels"
        shutil.rmtree(wheels, ignore_errors=True)
        project.rdrv("export", f"demo.{arch}", "--output-dir", "wheels", "--locked", *options)
        self.assertEqual([it.name.split("-")[0] for it in wheels.iterdir()], ["pysaxpy"])
        changes = project.result(f"imported.{arch}", *options) / "changes"
        self.assertEqual(changes.read_text(), _CHANGES + "\n")

    def test_track(self):
        self.check("gfx1100+gfx1201")
        for name in ["idna", "six", "toml"]:
            self.assertIn(f"{name}-", self.project.lock.read_text())
        script = "python -c 'import pysaxpy; print(pysaxpy.changes())'"
        self.assertEqual(self.project.shell("demo-image.gfx1100+gfx1201", script), _CHANGES)

    def test_system(self):
        self.check("gfx1201", "sdk=system", f"sdk_home={self.installed_rocm()}")

    def test_wheels(self):
        sdk.publish_wheels(self.web.root, self.installed_rocm())
        self.check("gfx1201", "sdk=wheels")

    def test_therock(self):
        sdk.publish_therock(self.github, self.installed_rocm())
        self.check("gfx1201", "sdk=therock")
