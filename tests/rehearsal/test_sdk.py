"""Applications on each kind of SDK, with stand-ins for all that is AMD's."""

import json
import os
import shutil
import unittest

from world import sdk, world
from world.compiles import CompilerCacheTests
from world.files import write
from world.inspection import wheel_files
from world.sdk_app import library_code, run_app, settings, with_app


def setUpModule():
    sdk.publish_packages(world().web.root)
    sdk.publish_wheels(world().web.root, world().rocm)
    sdk.publish_therock(world().github, world().rocm)


class Case(unittest.TestCase):
    """The tests of a class share a project, and so its lock."""

    @classmethod
    def setUpClass(cls):
        cls.project = with_app(world().project("release"), world().web.address)

    def assert_fails(self, status: int, words: str, *arguments: str, **values: object):
        result = self.project.attempt(*arguments, *settings(**values))
        self.assertIn(words, result.stderr)
        self.assertEqual(result.returncode, status)


class Track(Case):
    def test_the_image_has_the_library_the_wheel_and_the_arches_kernels(self):
        said = run_app(self.project, "ls /opt/rocm/lib/rocblas/library/*.dat")
        kernels = "/opt/rocm/lib/rocblas/library/TensileLibrary_lazy_gfx1201.dat"
        self.assertEqual(said, ["6.0", kernels])

    def test_nightly_builds_for_two_arches_and_an_option_stays_text(self):
        project = with_app(world().project("nightly"), world().web.address)
        note = '$ORIGIN `id` "quoted" it\'s \\'
        self.assertEqual(library_code(project, "gfx942+gfx950", note=note), {"gfx942", "gfx950"})
        written = project.folder / "result/library.gfx942+gfx950/usr/local/share/scale/note.txt"
        self.assertEqual(written.read_text(), note)

    def test_the_oss_own_rocm_is_refused_however_it_is_asked_for(self):
        for package, status, words in [
            ("libhipblas-dev", 1, "libhipblas-dev is of ROCm 99"),
            ("libsolver-dev", 1, "libhipblas-dev is of ROCm 99"),
            ("libspfft1", 1, "libspfft1 needs libamdhip64-7"),
            ("libamdhip64-7", 2, "libamdhip64-7 is of another ROCm"),
        ]:
            with self.subTest(package):
                self.assert_fails(status, words, "realise", "library.gfx1201", packages=package)

    def test_ucx_comes_without_its_plug_in_for_the_oss_hip(self):
        script = "ls /usr/lib/*/ucx; ls /var/lib/dpkg/info | grep -c libamdhip64 || true"
        command = ["run", "system.gfx1201", "--set=packages=libucx0", "--", "sh", "-ec", script]
        self.assertEqual(self.project.rdrv(*command).split(), ["libuct_cma.so.0", "0"])

    def test_the_users_variables_add_to_those_of_a_wheels_build(self):
        wheel = self.project.result("wheel-with-flags.gfx1201")
        files = wheel_files(wheel, "variables-1-*.whl")
        seen = json.loads(files["seen/variables.json"])
        self.assertIn("-DCMAKE_HIP_ARCHITECTURES=gfx1201", seen["CMAKE_ARGS"].split())
        self.assertEqual(seen["CMAKE_ARGS"].split()[-1], "-DMINE=ON")
        self.assertEqual(seen["CMAKE_PREFIX_PATH"], "/in/mine:/opt/rocm")
        self.assertEqual(seen["LIBRARY_PATH"], "/in/mine/lib:/opt/rocm/lib")
        folders = seen["PATH"].split(":")
        self.assertEqual(folders[:3], ["/tmp/venv/bin", "/in/mine/bin", "/opt/rocm/bin"])

    def test_an_unknown_sdk_is_refused(self):
        self.assert_fails(2, "track, system, wheels or therock", "plan", "app.gfx1201", sdk="pip")


class CompilerCache(CompilerCacheTests, Case):
    pass


class System(Case):
    def test_the_newest_core_is_taken_and_a_change_to_it_is_seen(self):
        home = self.project.folder / "amd-packages"
        shutil.copytree(world().rocm, home / "core-10.0", symlinks=True)
        write(home / "core-7.9/bin/hipcc", "too old")
        (home / "bin").symlink_to("/etc/alternatives/rocm-bin")
        link = self.project.folder / "rocm"
        link.symlink_to(home)
        values = {"sdk": "system", "sdk_home": link}
        self.assertEqual(library_code(self.project, "gfx1201", **values), {"gfx1201"})

        def waits() -> bool:
            steps = self.project.plan("library.gfx1201", *settings(**values))["steps"]
            return any(
                it["name"] == "library.gfx1201" and it["status"] != "present" for it in steps
            )

        self.assertFalse(waits())
        write(home / "core-10.0/include/hip/new.h", "")
        self.assertTrue(waits())

    def test_a_build_with_the_hosts_sdk_is_private_unless_marked_public(self):
        values = {"sdk": "system", "sdk_home": world().rocm}
        export = ["export", f"--output-dir={self.project.folder / 'dist'}"]
        self.assert_fails(2, "is private", *export, "wheel-with-flags.gfx1201", **values)
        self.project.rdrv(*export, "public-wheel.gfx1201", *settings(**values))
        self.assertEqual(len(list(self.project.folder.glob("dist/variables-1-*.whl"))), 1)

    def test_a_folder_that_is_not_an_install_is_refused(self):
        arguments = ["realise", "library.gfx1201", "--set=sdk=system"]
        self.assert_fails(2, "has no bin/hipcc", *arguments, sdk_home=self.project.folder / "wheel")
        self.assert_fails(2, "would take the whole OS", *arguments, sdk_home="/usr/")

        links = self.project.folder / "links"
        (links / "bin").mkdir(parents=True)
        (links / "bin/hipcc").symlink_to("../../../usr/bin/hipcc")
        self.assert_fails(1, "the SDK has no bin/hipcc of its own", *arguments, sdk_home=links)


class Wheels(Case):
    def test_the_sdk_from_wheels_compiles_a_library(self):
        self.assertEqual(library_code(self.project, "gfx1201", sdk="wheels"), {"gfx1201"})

    def test_the_newest_complete_set_of_wheels_merges_into_the_original_install(self):
        merged = self.project.result("sdk-files.gfx1201", "--set=sdk=wheels")
        self.assertIn(f"rocm_sdk_devel-{sdk.WHOLE}-", self.project.lock.read_text())

        def content(root) -> dict:
            return {
                str(it.relative_to(root)): (
                    it.is_symlink(),
                    os.access(it, os.X_OK),
                    it.read_bytes(),
                )
                for it in root.rglob("*")
                if it.is_file() and it.relative_to(root).parts[0] != "llvm"
            }

        others = ("gfx900", "gfx906", "gfx1100")
        whole = content(world().rocm)
        expected = {
            name: it
            for name, it in whole.items()
            if not ("/library/" in name and any(arch in name for arch in others))
        }
        found = content(merged)
        self.assertEqual(found.keys(), expected.keys())
        self.assertEqual([name for name in found if found[name] != expected[name]], [])

    def test_a_build_without_the_arch_is_refused(self):
        arguments = ["plan", "library.gfx1201", "--set=sdk=wheels"]
        self.assert_fails(2, "no whole SDK of version", *arguments, sdk_version=sdk.UNFINISHED)
        self.assert_fails(2, "sdk_version is such as", *arguments, sdk_version="newest")


class TheRock(Case):
    def test_it_is_built_offline_with_its_patches_downloads_and_pins(self):
        state = "compiler/amd-llvm/state.txt"
        patch = f"--- a/{state}\n+++ b/{state}\n@@ -1 +1 @@\n-mended\n+mended again\n"
        write(self.project.folder / "patches/therock/therock-10.0/0001-Ours.patch", patch)
        notes = self.project.result("sdk-files.gfx1201", "--set=sdk=therock") / "share/therock"
        self.assertEqual(
            {path.stem: path.read_text() for path in notes.glob("*.txt")},
            {
                "notes": "downloaded\npatched\n",
                "patchelf": "the pinned patchelf\n",
                "state": "mended again\n",
                "targets": "gfx1201",
            },
        )

    def test_a_fetch_that_cannot_be_locked_is_named(self):
        words = "third-party/grpc/CMakeLists.txt: grpc-sources"
        self.assert_fails(0, words, "plan", "library.gfx1201", sdk="therock")

    def test_bad_settings_are_refused(self):
        arguments = ["plan", "library.gfx1201", "--set=sdk=therock"]
        self.assert_fails(2, "no branch or tag `therock-1`", *arguments, therock_ref="therock-1")
        self.assert_fails(2, "such as BLAS or RCCL", *arguments, therock_features="$(id)")
