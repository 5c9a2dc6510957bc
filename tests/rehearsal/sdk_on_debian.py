"""Applications on the real debian track. `tests/real-sdk` runs this, and makes `ROCM_INSTALL`."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from world import HOSTS, sdk
from world.compiles import CompilerCacheTests
from world.files import CHECKOUT, write
from world.github import GitHub
from world.inspection import gpu_code, wheel_files
from world.project import Project
from world.sdk_app import library_code, run_app, settings, with_app
from world.servers import Web

_HIP_LANGUAGE = """
cmake_minimum_required(VERSION 3.21)
project(scale HIP)
add_library(scale SHARED scale.cpp)
set_source_files_properties(scale.cpp PROPERTIES LANGUAGE HIP)
"""

_PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"

[project]
name = "kernels"
version = "1"
"""

_WHOSE_HIP = (
    "realpath $(ldd /usr/local/lib/libscale.so | awk '/libamdhip64/ { print $3 }') | xargs dirname"
)


class OnDebian(CompilerCacheTests, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.install = Path(os.environ["ROCM_INSTALL"])
        cls.folder = Path(tempfile.mkdtemp(dir=cls.install.parent))
        cls.web = cls.enterClassContext(Web(cls.folder / "web"))
        sdk.publish_wheels(cls.web.root, cls.install)
        sdk.publish_therock(GitHub(cls.web.root, "7.2"), cls.install)
        cls.lock = CHECKOUT / "derivations/tracks/debian.lock"

    def setUp(self):
        self.project = self.on_track("debian")
        if self.lock.exists():
            shutil.copy(self.lock, self.project.lock)

    def tearDown(self):
        if self.project.lock.exists():
            type(self).lock = self.project.lock

    def on_track(self, track: str) -> Project:
        mirrors = {f"https://{host}/": f"{self.web.address}/{host}/" for host in HOSTS}
        folder, store = Path(tempfile.mkdtemp(dir=self.folder)), Path(os.environ["RDRV_STORE"])
        return with_app(Project.create(folder, store, track, mirrors), self.web.address)

    def use_hip_language(self, last_line: str = "install(TARGETS scale)\n"):
        write(self.project.folder / "library/CMakeLists.txt", _HIP_LANGUAGE + last_line)

    def check_sdk(self, hip_folder: str, **values: object):
        self.assertEqual(run_app(self.project, _WHOSE_HIP, **values), ["6.0", hip_folder])
        self.use_hip_language()
        self.assertEqual(library_code(self.project, "gfx1201", **values), {"gfx1201"})

    def assert_fails(self, words: str, target: str, **values: object):
        result = self.project.attempt("realise", target, *settings(**values))
        self.assertIn(words, result.stderr)
        self.assertEqual(result.returncode, 1)

    def test_track(self):
        self.check_sdk("/usr/lib/x86_64-linux-gnu")

    def test_system(self):
        self.check_sdk("/opt/rocm/lib", sdk="system", sdk_home=self.install)

    def test_wheels(self):
        self.check_sdk("/opt/rocm/lib", sdk="wheels")

    def test_therock(self):
        self.check_sdk("/opt/rocm/lib", sdk="therock")

    def test_the_old_pin(self):
        project = self.on_track("debian-6.4")
        shutil.copy(CHECKOUT / "derivations/tracks/debian-6.4.lock", project.lock)
        self.assertEqual(library_code(project, "gfx900"), {"gfx900"})
        self.assertEqual(run_app(project, arch="gfx1100"), ["6.0"])

    def test_rocms_packages_come_from_the_tracks_rocm(self):
        script = (
            "test -e /opt/rocm/include/hipblas/hipblas.h; ls /usr/lib/*/libamdhip64.so.?;"
            "dpkg-query --show --showformat '${Version}\\n' libhipblas-dev librocsolver0 | cut -c 1-3"
        )
        command = ["run", "system.gfx1201", "--set=packages=libhipblas-dev,libucx0"]
        said = self.project.rdrv(*command, "--", "sh", "-ec", script).split()
        self.assertEqual(said, ["/usr/lib/x86_64-linux-gnu/libamdhip64.so.7", "7.2", "7.2"])

    def test_what_the_tracks_rocm_lacks_is_an_error(self):
        for package, words in [
            ("librocm-smi64-1", "librocm-smi64-1 is of ROCm 6.4"),
            ("libstdgpu-hip0d", "libstdgpu-hip0d needs libamdhip64-5"),
        ]:
            with self.subTest(package):
                self.assert_fails(words, "system.gfx1201", packages=package)

    def test_a_wheel_that_cmake_builds_gets_the_arches(self):
        self.use_hip_language("install(TARGETS scale DESTINATION kernels)\n")
        write(self.project.folder / "library/pyproject.toml", _PYPROJECT)
        wheel = self.project.result("cmake-wheel.gfx908+gfx90a")
        library = wheel_files(wheel, "kernels-1-*.whl")["kernels/libscale.so"]
        self.assertEqual(gpu_code(library), {"gfx908", "gfx90a"})

    def test_a_wheel_follows_the_edits_to_its_checkout(self):
        self.project.rdrv("checkout", "wheel.gfx1201")
        checkout, dist = self.project.folder / "checkouts/wheel", self.project.folder / "dist"
        edited = "--source=wheel=checkouts/wheel"

        def exported(*flags: str) -> set[str]:
            self.project.rdrv("export", "wheel.gfx1201", f"--output-dir={dist}", edited, *flags)
            return {it for it in wheel_files(dist, "scale-1.0-*.whl") if it.endswith(".py")}

        write(checkout / "setup.cfg", "[options]\npackages = extras\n")
        write(checkout / "extras/old.py", f"# {self.project.folder}\n")
        self.assertEqual(exported("--fresh"), {"extras/old.py"})

        (checkout / "extras/old.py").rename(checkout / "extras/new.py")
        module = checkout / "module.c"
        write(module, module.read_text().replace("FromDouble(", "FromDouble(1 + "))
        self.assertEqual(exported(), {"extras/new.py"})
        script = "import scale; print(scale.scale(2))"
        said = self.project.rdrv("run", "app.gfx1201", edited, "--", "python3", "-c", script)
        self.assertEqual(said, "7.0\n")

    def test_a_wheel_whose_build_lacks_a_requirement_fails(self):
        text = '[build-system]\nrequires = ["setuptools", "cython"]\n'
        write(self.project.folder / "wheel/pyproject.toml", text)
        self.assert_fails("cython", "wheel.gfx1201")

    def test_a_project_that_installs_nothing_fails(self):
        self.use_hip_language(last_line="")
        self.assert_fails("the project installed nothing", "library.gfx1201")

    def test_an_image_that_lacks_a_requirement_fails(self):
        self.assert_fails("scale 1.0 requires packaging", "app.gfx1201", requirements="")

    def test_an_image_that_lacks_a_library_fails(self):
        self.use_hip_language(
            "target_link_libraries(scale PRIVATE -Wl,--no-as-needed uv)\ninstall(TARGETS scale)\n"
        )
        self.assert_fails("libscale.so needs libuv.so.1", "programs.gfx1201", packages="libuv1-dev")
