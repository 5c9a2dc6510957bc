"""JAX from AMD's wheels and from source. jax and jaxlib are the real ones.

With REHEARSAL_REAL_BAZEL=1 Bazel is real too. That takes minutes, and is outside CI.
"""

import functools
import json
import shutil
import unittest

from slow import outside_ci
from world import jax_wheels, world
from world.files import write
from world.inspection import gpu_code, image_config, rebuilt, wheel_files
from world.jax_sources import BRANCH, NEW_LIBRARY, Sources
from world.project import Project

FROM_SOURCE = "--set=jax_from_source=true"
ONE_PYTHON = "--set=jax_pythons=3.12"
ABIS = ["cp311", "cp312", "cp313", "cp314"]

USE_JAX = """python3 -c '
import jax, jaxlib.gpu_linalg
print(jax.__version__, jax.numpy.arange(5).sum(), jaxlib.gpu_linalg._hip_linalg.__name__)'
cat "$PIP_CONSTRAINT"
"""


@functools.cache
def sources() -> Sources:
    jax_wheels.publish(world())
    return Sources(world())


def project(track: str = "release") -> Project:
    sources()
    return world().project(track)


@functools.cache
def _locked_from_source() -> tuple[Project, list[str]]:
    """A project that has built the wheels for gfx1201, and the steps that that took."""
    own = project()
    report = json.loads(own.rdrv("realise", "--json", "jax-wheels.gfx1201", FROM_SOURCE))
    return own, [step["name"] for step in report["steps"]]


def from_source() -> Project:
    own = project()
    shutil.copy(_locked_from_source()[0].lock, own.lock)
    return own


def wheel_set(version: str) -> list[str]:
    plugins = [f"jax_rocm10_plugin-{version}-{abi}-{abi}-linux_x86_64.whl" for abi in ABIS]
    return [f"jax_rocm10_pjrt-{version}-py3-none-linux_x86_64.whl", *plugins]


def names_in(folder) -> list[str]:
    return sorted(it.name for it in folder.iterdir())


def bazel_steps(names) -> list[str]:
    return sorted(it for it in names if it.startswith(("jax-pjrt", "jax-plugin")))


class Published(unittest.TestCase):
    def test_release_takes_the_wheels_of_the_bases_rocm(self):
        own = project()
        own.rdrv("export", "jax-wheels.gfx1201", "--output-dir", "dist")
        self.assertEqual(names_in(own.folder / "dist"), wheel_set("0.10.2+rocm10.0.0"))

    def test_nightly_takes_the_newest_whole_set_that_is_not_newer_than_the_base(self):
        wheels = project("nightly").result("jax-wheels.gfx1201")
        self.assertEqual(names_in(wheels), wheel_set("0.10.2+rocm10.1.0a20260831"))

    def test_four_pythons_fetch_pjrt_once(self):
        steps = project().plan("jax-wheels.gfx1201")["steps"]
        fetched = sorted(it["name"] for it in steps if it["name"].startswith("wheels:"))
        plugins = [f"wheels:jax-plugin-3.{minor}" for minor in range(11, 15)]
        self.assertEqual(fetched, ["wheels:jax-pjrt-3.12", *plugins])

    def test_jaxlib_finds_the_plugin_in_the_image(self):
        own = project()
        config = image_config(own.result("jax.gfx1201"))
        components = config["Labels"]["rdrv.components.gpu"].split(",")
        self.assertLessEqual({"JAX", "jax_rocm10_plugin"}, set(components))
        self.assertEqual(
            own.shell("jax.gfx1201", USE_JAX).splitlines(),
            [
                "0.10.2 10 jax_rocm10_plugin._linalg",
                "jax==0.10.2",
                "jax-rocm10-pjrt==0.10.2+rocm10.0.0",
                "jax-rocm10-plugin==0.10.2+rocm10.0.0",
                "jaxlib==0.10.2",
            ],
        )

    @outside_ci
    def test_an_arch_that_the_wheels_lack_fails_the_check(self):
        result = project().attempt("realise", "jax.gfx1100")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "xla_rocm_plugin.so.*gfx1100")

    @outside_ci
    def test_wheels_of_another_rocm_than_the_bases_are_refused(self):
        base = "--set=base_image=rocm/dev-ubuntu-26.04:10.0.0-full"
        result = project("nightly").attempt("realise", "jax.gfx1201", base)
        self.assertEqual(result.returncode, 1)
        self.assertIn(
            "the base has ROCm 10.0, which jax_rocm10_plugin-0.10.2+rocm10.1", result.stderr
        )

    def test_an_outage_is_not_taken_for_a_missing_wheel(self):
        own = project()
        with world().web.outage("/stable.repo.amd.com/rocm/whl-next/jax-rocm10-plugin"):
            result = own.attempt("plan", "jax-wheels.gfx1201")
        self.assertEqual(result.returncode, 1)
        self.assertIn("503", result.stderr)


class FromSource(unittest.TestCase):
    def test_four_pythons_build_pjrt_once(self):
        plugins = [f"jax-plugin-{abi}.gfx1201" for abi in ABIS]
        self.assertEqual(bazel_steps(_locked_from_source()[1]), ["jax-pjrt.gfx1201", *plugins])

    def assert_bazel_did_not_run(self, outcomes: dict[str, str]):
        self.assertEqual(outcomes["jax-pjrt.gfx1201"], "present")
        self.assertEqual(bazel_steps(rebuilt(outcomes)), [])

    def test_other_pythons_build_nothing_again(self):
        fewer = ["jax-wheels.gfx1201", FROM_SOURCE, "--set=jax_pythons=3.14"]
        self.assert_bazel_did_not_run(from_source().realise(*fewer))

    @outside_ci
    def test_the_image_takes_the_wheels_that_are_built(self):
        own = from_source()
        self.assert_bazel_did_not_run(own.realise("jax.gfx1201", FROM_SOURCE))
        self.assertIn(
            "jax-rocm10-plugin==0.10.2+rocm.gfx1201",
            own.rdrv("run", "jax.gfx1201", FROM_SOURCE, "--", "sh", "-ec", USE_JAX),
        )

    def test_the_wheels_are_of_the_commit_and_for_the_arch_alone(self):
        wheels = from_source().result("jax-wheels.gfx1201", FROM_SOURCE, "--locked", "--offline")
        self.assertEqual(names_in(wheels), wheel_set("0.10.2+rocm.gfx1201"))
        pjrt, plugin = wheel_files(wheels, "*pjrt*"), wheel_files(wheels, "*cp313*")
        self.assertEqual(gpu_code(pjrt["jax_plugins/xla_rocm10/xla_rocm_plugin.so"]), {"gfx1201"})
        self.assertEqual(gpu_code(plugin["jax_rocm10_plugin/kernels.so"]), {"gfx1201"})
        self.assertEqual(plugin["jax_rocm10_plugin/commit"].decode(), sources().commit)

    @outside_ci
    def test_nightly_builds_for_two_arches_at_once(self):
        wheels = project("nightly").result("jax-wheels.gfx942+gfx950", FROM_SOURCE, ONE_PYTHON)
        plugin = wheel_files(wheels, "*plugin-0.10.2+rocm.gfx942.gfx950-cp312*")
        self.assertEqual(gpu_code(plugin["jax_rocm10_plugin/kernels.so"]), {"gfx942", "gfx950"})

    def test_a_patch_of_the_projects_reaches_the_wheel(self):
        own = from_source()
        patch = "--- /dev/null\n+++ b/jaxlib/tools/plugin/fix.py\n@@ -0,0 +1 @@\n+FIXED = True\n"
        write(own.folder / "patches/jax/0.10.2/fix.patch", patch)
        plugin = wheel_files(own.result("jax-wheels.gfx1201", FROM_SOURCE, ONE_PYTHON), "*plugin*")
        self.assertEqual(plugin["jax_rocm10_plugin/fix.py"], b"FIXED = True\n")

    def test_the_lock_holds_what_the_build_needs_and_no_more(self):
        pinned = from_source().plan("jax-wheels.gfx1201", FROM_SOURCE)["choices"]["jax-downloads"]
        self.assertEqual(
            sorted(it.removeprefix("https://github.com/") for it in pinned["files"]),
            [
                "ROCm/xla/archive/c0ffee.tar.gz",
                "bazelbuild/rules_python/archive/v1.tar.gz",
                "c-ares/c-ares/archive/v1.tar.gz",
                "gnu/ncurses/raw/libtinfo.so.5",
                "gnu/tar/archive/v1.tar.gz",
                "google-ml-infra/rules_ml_toolchain/archive/v1.tar.gz",
                "grpc/grpc/archive/v1.tar.gz",
                "https://gitlab.com/libeigen/eigen/archive/v1.tar.gz",
                "llvm/llvm-project/archive/v1.tar.gz",
                "llvm/llvm-project/releases/clang+llvm-18.tar.gz",
                "madler/zlib/archive/v1.tar.gz",
                "pypa/pip/archive/v1.tar.gz",
            ],
        )
        self.assertEqual(pinned["pythons"]["3.11"]["packages"], ["wheel==0.45.1"])

    def test_a_download_that_is_not_locked_is_named_and_can_be_added(self):
        sources().branch("newer", needs="new_library")
        own, target = from_source(), ["jax-wheels.gfx1201", "--set=jax_ref=newer", ONE_PYTHON]
        result = own.attempt("realise", *target)
        self.assertEqual(result.returncode, 1)
        self.assertIn("Failed to download repository @@new_library", result.stderr)
        self.assertIn("--set jax_extra_downloads=NAME", result.stderr)

        # Both give Bazel the same files, and so the same wheels.
        by_name = own.result(*target, "--set=jax_extra_downloads=new_library").resolve()
        by_address = own.result(*target, f"--set=jax_extra_downloads=https://{NEW_LIBRARY}")
        self.assertEqual(by_address.resolve(), by_name)

    def test_an_archive_that_differs_from_upstreams_pin_is_refused(self):
        pin = {
            "third_party/xla/revision.bzl": f'XLA_COMMIT = "c0ffee"\nXLA_SHA256 = "{"2" * 64}"\n'
        }
        sources().branch("mispinned", changes=pin)
        result = project().attempt("plan", "jax-wheels.gfx1201", "--set=jax_ref=mispinned")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "(?s)c0ffee.tar.gz.*" + "2" * 64)


class Mistakes(unittest.TestCase):
    def test_bad_settings_are_refused_with_what_to_change(self):
        sources().branch("modules", changes={"WORKSPACE": None})
        own = from_source()
        for settings, message in [
            (["jax_version=latest"], "jax_version is a release"),
            (["jax_version=0.9.2"], "use 0.10.0 or later"),
            (["jax_version=0.10.9"], "has no JAX 0.10.9 for ROCm 10.0"),
            (["jax_version=0.11.0"], "for Python 3.11: change jax_pythons"),
            (["jax_pythons=312"], "jax_pythons is a list of versions"),
            (["jax_extra_downloads=zlib"], "is for a build from source"),
            (["jax_ref=absent"], "has no branch or tag `absent`"),
            (["jax_ref=modules"], "has no WORKSPACE"),
            ([f"jax_ref={BRANCH}", "jax_version=0.10.1"], "is JAX 0.10.2, which contradicts"),
            ([f"jax_ref={BRANCH}", "jax_pythons=3.10"], "and not for 3.10"),
            ([f"jax_ref={BRANCH}", "jax_extra_downloads=zlob"], "no pin of `zlob`"),
        ]:
            with self.subTest(settings):
                flags = [f"--set={it}" for it in settings]
                result = own.attempt("plan", "jax-wheels.gfx1201", *flags)
                self.assertEqual(result.returncode, 2, result.stderr)
                self.assertIn(message, result.stderr)
