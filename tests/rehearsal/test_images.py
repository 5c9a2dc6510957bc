"""`final`, on both tracks, for a new arch and an old one."""

import base64
import json
import unittest
import urllib.request
from pathlib import Path

from world import built, world
from world.github import MIGRAPHX
from world.inspection import gpu_code, image_config

IMAGES = [(track, arch) for track in ["release", "nightly"] for arch in ["gfx1201", "gfx900"]]

ROCBLAS_ORIGIN = """python3 -c '
import ctypes
origin = ctypes.CDLL("librocblas.so.5").rocblas_origin
origin.restype = ctypes.c_char_p
print(origin().decode())'"""


def shell(track: str, arch: str, script: str) -> str:
    return built(track).shell(f"final.{arch}", script)


def arches_in(track: str, arch: str, path: str) -> set[str]:
    return gpu_code(base64.b64decode(shell(track, arch, f"base64 {path}")))


def torch_wheels(track: str, arch: str) -> dict[str, str]:
    lines = shell(track, arch, 'uv pip freeze --python "$VIRTUAL_ENV_TORCH"').splitlines()
    return dict(line.split("==") for line in lines)


class Contract(unittest.TestCase):
    """What Dockerfiles that start from the old pipeline's image count on."""

    def test_the_environment(self):
        for track, arch in IMAGES:
            with self.subTest(track=track, arch=arch):
                config = image_config(built(track).result(f"final.{arch}"))
                env = dict(it.split("=", 1) for it in config["Env"])
                expected = {
                    "PIP_CONSTRAINT": "/opt/pip-constraints.txt",
                    "PYTHONPATH": "/opt/rocm/lib",
                    "TORCH_BLAS_PREFER_HIPBLASLT": "0" if arch == "gfx900" else "1",
                    "UV_CONSTRAINT": "/opt/pip-constraints.txt",
                    "UV_NO_CACHE": "1",
                    "VIRTUAL_ENV": "/opt/venv",
                    "VIRTUAL_ENV_TORCH": "/opt/venv-torch",
                }
                self.assertEqual({name: env.get(name) for name in expected}, expected)
                self.assertRegex(env["PATH"], "^/opt/venv/bin:")
                self.assertNotIn("venv-torch", env["PATH"])
                self.assertEqual(config["Labels"]["rdrv.selftest"], "rocm-selftest")
                components = config["Labels"]["rdrv.components.gpu"].split(",")
                self.assertLessEqual({"MIGraphX", "ONNX Runtime", "PyTorch"}, set(components))

    def test_the_base_images_variables_stay(self):
        self.assertEqual(shell("release", "gfx1201", "echo $ROCM_PATH"), "/opt/rocm")

    def test_migraphx_and_its_provider_load(self):
        script = """python3 -c '
import migraphx, onnxruntime, sys
print(sys.prefix, sys.version[:4], migraphx.branch, onnxruntime.get_available_providers()[0])'
cut -d ' ' -f 1 /opt/rocm/migraphx-version.txt"""
        for track, arch in IMAGES:
            branch = "release/rocm-rel-10.0" if track == "release" else "develop"
            with self.subTest(track=track, arch=arch):
                self.assertEqual(
                    shell(track, arch, script).split(),
                    ["/opt/venv", "3.12", branch, "MIGraphXExecutionProvider", branch],
                )

    def test_the_version_file_names_the_commit(self):
        branch = world().web.root / f"github.com/{MIGRAPHX}.git/refs/heads/develop"
        self.assertEqual(
            shell("nightly", "gfx1201", "cat /opt/rocm/migraphx-version.txt"),
            f"develop {branch.read_text().strip()}",
        )

    def test_torch_joins_the_main_venv_only_when_built_from_source(self):
        script = """
for venv in "$VIRTUAL_ENV_TORCH" "$VIRTUAL_ENV"; do
    if "$venv/bin/python3" -c 'import torch, torchaudio, torchvision' 2> /dev/null; then echo "$venv"; fi
done"""
        for track, arch in IMAGES:
            merged = ["/opt/venv"] if (track, arch) == ("nightly", "gfx900") else []
            with self.subTest(track=track, arch=arch):
                self.assertEqual(shell(track, arch, script).split(), ["/opt/venv-torch", *merged])

    def test_pip_uv_and_apt_work(self):
        archive = f"{world().web.address}/ubuntu-archive/"
        script = f"""
pip --version; "$VIRTUAL_ENV_TORCH/bin/pip" --version; uv --version
sed -i 's|http://archive.ubuntu.invalid/|{archive}|' /etc/apt/sources.list.d/ubuntu.sources
(apt-get update && apt-get install --yes git) > /dev/null
git --version"""
        for track in ["release", "nightly"]:
            with self.subTest(track=track):
                self.assertRegex(
                    shell(track, "gfx1201", script),
                    r"^pip .* /opt/venv/.*\npip .* /opt/venv-torch/.*\nuv .*\ngit version",
                )

    def test_pip_cannot_replace_our_wheels(self):
        index = f"{world().web.address}/stable.repo.amd.com/rocm/whl-next"
        pip = f'"$VIRTUAL_ENV_TORCH/bin/pip" install --dry-run --no-deps --index-url {index}'
        script = f"""
pip install --no-index onnxruntime | head -n 1
{pip} torch==2.13.0 2>&1 | grep -c 'requested (constraint) torch==2.14.0+rocm10.0.0'
PIP_CONSTRAINT= {pip} torch==2.13.0 | tail -n 1"""
        satisfied, refusals, unconstrained = shell("release", "gfx1201", script).splitlines()
        self.assertRegex(satisfied, r"already satisfied: onnxruntime .*1\.29\.0\+gfx1201")
        self.assertEqual(refusals, "1")
        self.assertEqual(unconstrained, "Would install torch-2.13.0+rocm10.0.0")

    def test_the_constraints_name_each_wheel_that_was_built(self):
        self.assertEqual(
            shell("nightly", "gfx900", 'cat "$PIP_CONSTRAINT"').split(),
            [
                "onnxruntime-migraphx==1.29.0+gfx900",
                "onnxruntime==1.29.0+gfx900",
                "torch==2.15.0a0+rocm.gfx900",
                "torchaudio==2.11.0.2+rocm.gfx900",
                # The commit that torch's `related_commits` names.
                "torchvision==0.30.0a0+rocm.gfx900",
            ],
        )

    def test_the_venvs_record_no_time_and_no_path_of_the_build(self):
        script = "find /opt/venv* -name uv_cache.json -o -name direct_url.json"
        self.assertEqual(shell("release", "gfx900", script), "")

    def test_the_layout_links_are_relative_and_whole(self):
        script = "cd /opt/rocm; find . -xtype l; readlink core lib llvm; cat .info/version"
        for track, line in [("release", "10.0"), ("nightly", "10.1")]:
            with self.subTest(track=track):
                self.assertEqual(
                    shell(track, "gfx1201", script).split(),
                    [f"core-{line}", f"core-{line}/lib", "lib/llvm", f"{line}.0"],
                )

    def test_the_release_tag(self):
        index = built("release").result("final.gfx1201") / "index.json"
        (manifest,) = json.loads(index.read_text())["manifests"]
        tag = manifest["annotations"]["org.opencontainers.image.ref.name"]
        self.assertEqual(tag, "rocm10.0-gfx1201")

    def test_the_nightly_tags(self):
        built("nightly").rdrv("push", "final.gfx900", f"{world().registry}/stack")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{world().registry}/v2/stack/tags/list") as answer:
            tags = json.load(answer)["tags"]
        names = sorted(it for it in tags if not it.startswith("sha256-"))
        self.assertEqual(names, ["20260902-gfx900", "latest-gfx900"])

    def test_arches_share_the_layers_of_ubuntu_rocm_and_python(self):
        project = built("nightly")
        new, old = (image_config(project.result(f"final.{it}")) for it in ["gfx1201", "gfx900"])
        self.assertEqual(new["Layers"][:4], old["Layers"][:4])


class GpuCode(unittest.TestCase):
    def test_what_was_compiled_has_code_for_the_arch_alone(self):
        for track, arch in IMAGES:
            for path in ["/opt/rocm/lib/libmigraphx_c.so", "/usr/local/bin/rocm-selftest"]:
                with self.subTest(track=track, arch=arch, path=path):
                    self.assertEqual(arches_in(track, arch, path), {arch})

    def test_torch_from_source_has_code_for_the_arch_alone(self):
        for name in ["torch/lib/libtorch_hip", "torchvision/_C", "torchaudio/libtorchaudio"]:
            with self.subTest(name):
                path = f"/opt/venv/lib/python3.12/site-packages/{name}.so"
                self.assertEqual(arches_in("nightly", "gfx900", path), {"gfx900"})

    @unittest.skipIf(Path("/dev/kfd").exists(), "the stand-in rocBLAS cannot compute")
    def test_the_selftest_runs(self):
        said = shell("release", "gfx900", "rocm-selftest")
        self.assertIn("rocm-selftest for gfx900: no GPU found", said)


class RocBlas(unittest.TestCase):
    KERNELS = "cd /opt/rocm/lib/rocblas/library; find . -type f -printf '%P\\n' | sort"

    def test_a_new_arch_keeps_the_packaged_rocblas_with_only_its_own_kernels(self):
        for track in ["release", "nightly"]:
            with self.subTest(track=track):
                self.assertEqual(
                    shell(track, "gfx1201", f"{ROCBLAS_ORIGIN}; {self.KERNELS}").split(),
                    ["packaged", "Kernels.so-000-gfx1201.hsaco", "TensileLibrary_lazy_gfx1201.dat"],
                )

    def test_an_old_arch_gets_rocblas_built_from_the_tracks_ref(self):
        for track, ref in [("release", "therock-10.0"), ("nightly", "develop")]:
            with self.subTest(track=track):
                self.assertEqual(
                    shell(track, "gfx900", f"{ROCBLAS_ORIGIN}; {self.KERNELS}").split(),
                    [ref, "Kernels.so-000-gfx900.hsaco", "TensileLibrary_lazy_gfx900.dat"],
                )

    def test_nightly_compiles_nothing_where_the_base_has_the_kernels(self):
        self.assertEqual(list(built("nightly").result("rocblas.gfx906").iterdir()), [])

    def test_release_compiles_even_where_the_base_has_the_kernels(self):
        library = built("release").result("rocblas.gfx906") / "opt/rocm/lib/librocblas.so"
        self.assertEqual(gpu_code(library.read_bytes()), {"gfx906"})


class Tiers(unittest.TestCase):
    def test_stable_brings_the_family_wheel_too(self):
        wheels = torch_wheels("release", "gfx1201")
        for name in ["torch", "amd-torch-device-gfx1201", "amd-torch-device-gfx12-0"]:
            self.assertEqual(wheels[name], "2.14.0+rocm10.0.0")
        self.assertEqual(wheels["torchvision"], "0.29.0a0+rocm10.0.0")
        self.assertEqual(wheels["torchaudio"], "2.11.0.2+rocm10.0.0")

    def test_a_snapshot_is_of_one_day_whatever_its_metadata_says(self):
        wheels = torch_wheels("release", "gfx900")
        for name in ["rocm", "rocm-sdk-core", "rocm-sdk-libraries", "rocm-sdk-device-gfx900"]:
            self.assertEqual(wheels[name], "10.0.0a20260801")
        for name in ["torch", "triton", "torchvision"]:
            self.assertRegex(wheels[name], r"rocm10\.0\.0a20260801$")

    def test_a_companion_that_the_snapshot_lacks_is_built_against_it(self):
        self.assertEqual(torch_wheels("release", "gfx900")["torchaudio"], "2.11.0.2+rocm.gfx900")

    def test_nightly_takes_rocm_10_over_7(self):
        self.assertEqual(torch_wheels("nightly", "gfx1201")["torch"], "2.12.0+rocm10.1.0a20260807")
