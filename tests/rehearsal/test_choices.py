"""What is chosen when locking, as `plan` shows it."""

import unittest

from world import built, indexes, packages, world
from world.github import MIGRAPHX


def choice(track: str, target: str, *arguments: str, **variables: str) -> dict:
    return built(track).plan(target, *arguments, **variables)["choices"][target]


class Wheels(unittest.TestCase):
    def test_plan_shows_each_packages_tier(self):
        lines = built("release").rdrv("plan", "final.gfx900")
        for package, tier in [
            ("pytorch", "snapshot"),
            ("torchvision", "snapshot"),
            ("torchaudio", "source"),
        ]:
            self.assertRegex(lines, rf"chosen +{package}\.gfx900: .*{tier}")

    def test_a_patch_release_is_used_if_the_bases_version_has_no_wheel(self):
        self.assertEqual(choice("release", "pytorch.gfx1030")["version"], "2.14.0+rocm10.0.1")

    def test_a_commit_snapshot_is_used_if_no_daily_snapshot_fits(self):
        self.assertEqual(
            choice("release", "pytorch.gfx906")["version"],
            f"2.14.0a0+devrocm10.0.0.dev0.{indexes.DEV_COMMIT}",
        )

    def test_several_arches_need_one_version_that_has_them_all(self):
        chosen = choice("release", "pytorch.gfx1030+gfx1201")
        self.assertEqual(chosen["version"], "2.14.0+rocm10.0.1")
        self.assertEqual(choice("release", "pytorch.gfx1030+gfx1100"), {"tier": "source"})

    def test_a_403_is_not_taken_for_a_missing_wheel(self):
        for refused in ["", "amd-torch-device-gfx1100/"]:
            project = built("release")
            with self.subTest(refused), world().web.outage(f"/{indexes.STABLE}/{refused}", 403):
                result = project.attempt("plan", "pytorch.gfx1100")
                self.assertEqual(result.returncode, 1)
                self.assertIn("403", result.stderr)
                self.assertNotIn("gfx1100", project.lock.read_text())

    def test_an_arch_needs_no_extra(self):
        self.assertEqual(choice("nightly", "pytorch.gfx90c")["tier"], "snapshot")

    def test_pytorch_version_pins_either_track(self):
        for track, pin, version in [
            ("release", "v2.13.0", "0.28.0+rocm10.0.0"),
            ("nightly", "2.11", "0.26.0+rocm10.1.0a20260807"),
        ]:
            chosen = choice(track, "torchvision.gfx1201", PYTORCH_VERSION=pin)
            self.assertEqual(chosen["version"], version)

    def test_use_prebuilt_off_builds_all_three(self):
        choices = built("release").plan("final.gfx1201", USE_PREBUILT="0")["choices"]
        for package in ["pytorch", "torchvision", "torchaudio"]:
            self.assertEqual(choices[f"{package}.gfx1201"], {"tier": "source"})


class Feed(unittest.TestCase):
    def test_the_newest_build_that_is_whole_is_taken(self):
        self.assertEqual(built("nightly").plan("rocm-base")["choices"]["rocm-feed"], "20260902-100")

    def test_a_build_from_before_the_move_comes_from_the_older_host(self):
        project = built("nightly")
        plan = project.plan("rocm-base", "--set", "nightly_build=20260822")
        self.assertEqual(plan["choices"]["rocm-feed"], "20260822-50")
        self.assertIn(f"https://{packages.OLD_FEED}/20260822-50/", project.lock.read_text())

    def test_a_day_without_a_build_is_an_error(self):
        result = built("nightly").attempt("plan", "rocm-base", "--set", "nightly_build=20260101")
        self.assertIn("lists no build of 20260101", result.stderr)


class MigraphxRef(unittest.TestCase):
    # The stand-in image serves for any version: nothing is built.
    WITHOUT_BRANCH = ("--set=rocm_version=10.1", "--set=base_image=ubuntu:26.04")

    def test_develop_is_used_if_the_release_branch_is_absent(self):
        choices = built("release").plan("migraphx.gfx1201", *self.WITHOUT_BRANCH)["choices"]
        self.assertEqual(choices["migraphx-ref"], "develop")

    def test_an_outage_is_not_taken_for_a_missing_branch(self):
        project = built("release")
        with world().web.outage(f"/github.com/{MIGRAPHX}"):
            result = project.attempt("plan", "migraphx.gfx1201", *self.WITHOUT_BRANCH)
        self.assertEqual(result.returncode, 1)
        self.assertIn("503", result.stderr)
        self.assertNotIn("rocm-rel-10.1", project.lock.read_text())

    def test_a_ref_that_was_asked_for_has_no_fallback(self):
        result = built("release").attempt("plan", "migraphx.gfx1201", MIGRAPHX_REF="devlop")
        self.assertIn("has no branch or tag `devlop`", result.stderr)
