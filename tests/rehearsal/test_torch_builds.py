"""Builds from source that the four images do not take."""

import unittest

from world import built
from world.files import write
from world.inspection import gpu_code, wheel_files


class PyTorch(unittest.TestCase):
    def test_it_gets_the_aotriton_that_it_pins_for_this_hip_and_arch(self):
        wheels = built("release").result("pytorch.gfx1201", USE_PREBUILT="0")
        files = wheel_files(wheels, "torch-2.14.0+rocm.gfx1201-*.whl")
        self.assertIn("torch/lib/libaotriton_v2.so", files)
        self.assertIn("torch/lib/aotriton.images/amd-gfx120x/flash.aks2", files)
        self.assertEqual(gpu_code(files["torch/lib/libtorch_hip.so"]), {"gfx1201"})

    def test_one_companion_alone_can_be_built_from_its_branch(self):
        wheels = built("release").result("torchvision.gfx1201", "--set", "from_source=torchvision")
        files = wheel_files(wheels, "torchvision-0.29.0+rocm.gfx1201-*.whl")
        self.assertEqual(gpu_code(files["torchvision/_C.so"]), {"gfx1201"})

    def test_a_build_takes_the_patches_of_its_version(self):
        project = built("release")
        patch = "--- /dev/null\n+++ b/torchaudio/patched.py\n@@ -0,0 +1 @@\n+OURS = 1\n"
        write(project.folder / "patches/torchaudio/2.11.0.2/0001-Ours.patch", patch)
        files = wheel_files(project.result("torchaudio.gfx900"), "torchaudio-*.whl")
        self.assertEqual(files["torchaudio/patched.py"], b"OURS = 1\n")

    def test_a_commits_snapshot_installs_and_takes_a_companion(self):
        wheels = built("release").result("torchaudio.gfx906")
        files = wheel_files(wheels, "torchaudio-2.11.0.2+rocm.gfx906-*.whl")
        self.assertEqual(gpu_code(files["torchaudio/libtorchaudio.so"]), {"gfx906"})
