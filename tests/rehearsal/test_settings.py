"""The old pipeline's variables, and settings that contradict each other."""

import json
import unittest

from world import built, world

AMD_IMAGE = "rocm/dev-ubuntu-26.04"


class Variables(unittest.TestCase):
    def test_the_old_release_command_gives_the_same_image(self):
        project = built("release")
        expected = project.result("final.gfx1201").resolve()
        project.track = None
        variables = {
            "BASE_IMAGE": f"{AMD_IMAGE}:10.0.0-full",
            "BUILD_PARALLEL_LEVEL": "auto",
            "MIGRAPHX_REF": "release/rocm-rel-10.0",
            "ORT_VERSION": "v1.29.0",
            "PYTORCH_VERSION": "v2.14.0",
            "RELEASE_TAG": "rocm10.0",
            "ROCM_ARCH": "gfx1201",
            "ROCM_RELEASE": "10.0",
            "USE_PREBUILT": "1",
        }
        result = project.attempt("realise", "final", "--json", **variables)
        self.assertEqual(result.returncode, 0, result.stderr)
        (target,) = json.loads(result.stdout)["targets"]
        self.assertEqual((target["name"], target["tree"]), ("final.gfx1201", expected.name))
        for name in variables:
            self.assertIn(name, result.stderr)

    def test_nightly_warns_of_rocm_release(self):
        result = built("nightly").attempt("plan", "rocm-base", ROCM_RELEASE="10.0")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, "warning: .*ROCM_RELEASE")

    def test_base_image_replaces_the_feed(self):
        plan = built("nightly").plan("rocm-base", BASE_IMAGE=f"{AMD_IMAGE}:10.0.0-full")
        self.assertEqual(plan["choices"], {})


class Contradictions(unittest.TestCase):
    def test_contradictory_settings_are_refused_before_anything_is_fetched(self):
        for track, settings, message in [
            ("release", [f"base_image={AMD_IMAGE}:7.14.0-full"], "contradicts rocm_version=10.0"),
            (
                "release",
                ["rocm_version=10.0.1", f"base_image={AMD_IMAGE}:10.0.0-full"],
                "contradicts",
            ),
            ("release", ["release_tag=rocm7.14"], "contradicts rocm_version=10.0"),
            ("release", ["rocm_version=10"], "X.Y or X.Y.Z"),
            ("release", ["rocm_version=7.2"], "classic layout"),
            ("release", ["pytorch_version=develop"], "pytorch_version is a release"),
            ("release", ["from_source=torch"], "from_source takes pytorch"),
            ("nightly", ["rocm_version=10.0"], "contradicts the nightly track"),
            (
                "nightly",
                ["nightly_build=20260822", "base_image=mine"],
                "contradicts the base image",
            ),
        ]:
            with self.subTest(settings):
                project = world().project(track)
                result = project.attempt(
                    "plan", "final.gfx1201", *[f"--set={it}" for it in settings]
                )
                self.assertEqual(result.returncode, 2)
                self.assertIn(message, result.stderr)
                self.assertFalse(project.lock.exists())

    def test_a_base_whose_name_hides_its_version_is_refused_when_it_is_opened(self):
        project = built("release")
        settings = ["--set=rocm_version=10.1", f"--set=base_image={AMD_IMAGE}:latest"]
        result = project.attempt("realise", "rocm-base", *settings)
        self.assertEqual(result.returncode, 1)
        self.assertIn("the base has ROCm 10.0, which contradicts rocm_version=10.1", result.stderr)
