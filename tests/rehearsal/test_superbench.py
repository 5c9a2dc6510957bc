"""`superbench`: its tools, what they are pinned to, and what it refuses."""

import base64
import functools
import shutil
import unittest

from slow import outside_ci
from world import world
from world.files import write
from world.inspection import gpu_code, image_config, rebuilt
from world.project import Project
from world.superbench import superbench_world
from world.superbench_sources import DOCKER, MLC, OPENMPI, archive, project, script

TARGET = "superbench.gfx942+gfx950"
VENV = "/opt/venv-torch/lib/python3.12/site-packages"
RECIPES = {"debian": "debian/superbench", "nightly": "superbench", "release": "superbench"}
NO_GPU = "a sandbox has no GPU to detect"


@functools.cache
def _built(track: str) -> Project:
    first = superbench_world().project(track)
    first.realise(TARGET)
    return first


def built(track: str = "release") -> Project:
    """A project of the caller's own, whose lock and store hold the image."""
    own = superbench_world().project(track)
    shutil.copy(_built(track).lock, own.lock)
    return own


def shell(script: str, track: str = "release") -> list[str]:
    return _built(track).shell(TARGET, script).splitlines()


def with_target(own: Project, recipe: str, call: str) -> Project:
    """Adds the target `mine`, which calls a function of a shipped recipe."""
    main, function = own.folder / "derivations/main.star", call.partition("(")[0]
    target = f'load("{recipe}.star", "{function}")\ntargets.update(mine = lambda: {call})\n'
    write(main, main.read_text() + target)
    return own


class Refusal(unittest.TestCase):
    def assert_refused(self, project: Project, status: int, message: str, *arguments, **variables):
        result = project.attempt(*arguments, **variables)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, message)


class Image(unittest.TestCase):
    def test_the_clients_are_of_the_bases_commits_and_load_its_libraries(self):
        # The tag therock-10.0 is another commit, which has no clients.
        output = shell("""rocblas-bench; hipblaslt-bench; mpirun "$(command -v all_reduce_perf)"
            realpath $(ldd "$(command -v hipblaslt-bench)" | grep -o '/[^ ]*libhipblaslt[^ ]*')""")
        library = "/opt/rocm/core-10.0/lib/libhipblaslt.so.1"
        self.assertEqual(
            output, ["release on packaged", "release", "release with Open MPI", library]
        )
        labels = image_config(_built("release").folder / "result" / TARGET)["Labels"]
        for name, commit in superbench_world().commits["release"].items():
            self.assertEqual(labels[f"rdrv.commit.{name}"], commit)

    def test_the_other_tools_run(self):
        output = shell("gpu_copy; hipBusBandwidth; ib_validation; mlc; docker; ofed_info")
        self.assertEqual(output, ["hipMemcpy", "validated", "mlc", "docker", "DOCA"])

    def test_sb_finds_what_its_setup_py_asks_for(self):
        # antlr4 and tcping have no wheels.
        modules = ["amdsmi", "antlr4", "natsort", "psshlib", "tcping", "torch", "torchvision"]
        self.assertEqual(shell("sb"), modules)

    def test_the_gpu_code_is_for_both_arches(self):
        programs = ["all_reduce_perf", "gpu_copy", "hipblaslt-bench", "rocblas-bench"]
        paths = [f"/opt/superbench/bin/{it}" for it in programs]
        paths.append(f"{VENV}/transformer_engine/libtransformer_engine.so")
        files = shell(f"for file in {' '.join(paths)}; do base64 --wrap 0 $file; echo; done")
        self.assertEqual(
            [gpu_code(base64.b64decode(it)) for it in files], [{"gfx942", "gfx950"}] * 5
        )
        attention = shell(f"ls {VENV}/transformer_engine/lib/aotriton.images")
        self.assertEqual(attention, ["amd-gfx942", "amd-gfx950"])
        _built("release").rdrv("inspect", TARGET)

    def test_a_bare_make_j_is_bounded(self):
        for jobs in shell("fio; ib_write_bw"):
            self.assertRegex(jobs, r"^-j[1-9]\d*$")

    def test_it_has_no_host_key_and_no_docker_daemon(self):
        self.assertEqual(
            shell("ls /etc/ssh; cat /etc/default/ssh"), ["sshd_config.d", "ssh-keygen -A"]
        )
        self.assertEqual(shell("ls /usr/local/bin | grep docker"), ["docker"])

    @outside_ci
    def test_a_changed_benchmark_rebuilds_no_other_tool(self):
        folder = "superbench/benchmarks/micro_benchmarks/ib_validation_performance"
        superbench_world().sources.superbench(
            "edited", {f"{folder}/ib_validation": script("edited")}
        )
        own, edited = built(), "--set=superbench_ref=edited"
        outcomes = own.realise(TARGET, edited)
        self.assertEqual(own.rdrv("run", TARGET, edited, "--", "ib_validation"), "edited\n")
        # A kept store has them from the last run.
        expected = {"sb-ib_validation_performance", "superbench-package"}
        expected |= {"superbench-venv.gfx942+gfx950", TARGET}
        self.assertLessEqual(rebuilt(outcomes), expected)
        self.assertEqual(outcomes["fio"], "present")

    @outside_ci
    def test_an_arch_without_attention_kernels_does_without(self):
        own = built()
        result = own.attempt("realise", "superbench.gfx90a+gfx942", "--set=doca_version=")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("no fused attention", result.stdout + result.stderr)
        check = f"test ! -e {VENV}/transformer_engine/lib; command -v ofed_info || ibv_devinfo"
        run = ["run", "superbench.gfx90a+gfx942", "--set=doca_version=", "--", "sh", "-ec", check]
        self.assertEqual(own.rdrv(*run), "ibv_devinfo\n")


class Nightly(unittest.TestCase):
    @outside_ci
    def test_the_clients_are_of_the_nights_commits(self):
        output = shell("rocblas-bench; hipblaslt-bench; all_reduce_perf", "nightly")
        self.assertEqual(output, ["nightly on packaged", "nightly", "nightly with Open MPI"])
        _built("nightly").rdrv("inspect", TARGET)


class Pins(Refusal):
    def rocblas_source(self, track: str) -> Project:
        own = superbench_world().project(track)
        call = 'rocm_files("rocm-libraries", ["projects/rocblas"])'
        return with_target(own, "superbench/sources", call)

    def test_nightly_takes_the_commits_that_its_build_published(self):
        code = self.rocblas_source("nightly").result("mine")
        self.assertIn('"nightly on', (code / "projects/rocblas/clients/bench.cpp").read_text())

    def test_a_base_that_names_no_commits_gives_the_releases_tag_or_is_refused(self):
        plain = f"--set=base_image={world().registry}/rocm/dev-ubuntu-26.04:10.0.0-full"
        code = self.rocblas_source("release").result("mine", plain)
        self.assertIn("therock-10.0", (code / "projects/rocblas/library/rocblas.cpp").read_text())
        message = "names no commit of rocm-libraries"
        self.assert_refused(self.rocblas_source("nightly"), 2, message, "plan", "mine", plain)

    def test_a_download_that_has_changed_is_refused(self):
        for address, own, recipe, call in [
            (DOCKER, built(), "third_party", "docker_client()"),
            (OPENMPI, built(), "openmpi", "openmpi_source()"),
            # SuperBench has its checksum, so it needs no lock.
            (MLC, superbench_world().project("release"), "third_party", "mlc()"),
        ]:
            with self.subTest(address):
                own.store = own.folder / "empty-store"
                path = world().web.root / address
                self.addCleanup(path.write_bytes, path.read_bytes())
                path.write_bytes(archive({"Linux/mlc": script("changed")}))
                with_target(own, f"superbench/{recipe}", call)
                self.assert_refused(own, 1, f"wrong checksum for .*{address}", "realise", "mine")


class BadInput(Refusal):
    def test_a_missing_submodule_is_an_error(self):
        sources = superbench_world().sources
        without = {path: it for path, it in sources.submodules.items() if "perftest" not in path}
        sources.superbench("no-perftest", submodules=without)
        sources.superbench("empty-perftest", {"third_party/perftest/README": ""}, without)
        for ref, message in [
            ("no-perftest", "has no `third_party/perftest`"),
            ("empty-perftest", "third_party/perftest has no autogen.sh"),
        ]:
            with self.subTest(ref):
                plan = ["plan", TARGET, f"--set=superbench_ref={ref}"]
                self.assert_refused(built(), 2, message, *plan)

    def test_a_tool_that_the_makefile_skips_is_an_error(self):
        makefile = project("superbenchmark")["third_party/Makefile"].replace(
            "fio/Makefile", "moved"
        )
        superbench_world().sources.superbench("skips-fio", {"third_party/Makefile": makefile})
        realise = ["realise", TARGET, "--set=superbench_ref=skips-fio"]
        self.assert_refused(built(), 1, "third_party/Makefile made no fio", *realise)

    def test_what_cannot_work_is_refused(self):
        for arguments, message in [
            (["superbench.gfx900+gfx942"], "needs hipBLASLt, which AMD does not build for gfx900"),
            (["superbench.gfx1150"], "needs RCCL"),
            ([TARGET, "--set=doca_version=latest"], "doca_version is a release"),
            ([TARGET, "--set=docker_version=../x"], "docker_version is a release"),
            ([TARGET, "--set=openmpi_version=4.1.8"], "from 5.0.0 on"),
            ([TARGET, "--set=superbench_ref=nowhere"], "has no branch or tag `nowhere`"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(built(), 2, message, "plan", *arguments)
        old = world().project("debian-6.4")
        self.assert_refused(old, 2, "no RCCL for ROCm 6.4", "plan", "superbench.gfx908")


class NoArch(Refusal):
    def test_the_command_line_is_refused_before_anything_is_locked(self):
        for track in RECIPES:
            own = world().project(track)
            for target, arch in [("superbench", ""), ("superbench.", ""), ("superbench", " ;")]:
                with self.subTest(track=track, target=target, ROCM_ARCH=arch):
                    self.assert_refused(own, 2, NO_GPU, "realise", target, ROCM_ARCH=arch)
                    self.assertFalse(own.lock.exists())

    def test_a_recipe_that_passes_an_empty_list_is_refused(self):
        for track, recipe in RECIPES.items():
            with self.subTest(track):
                own = with_target(world().project(track), recipe, 'superbench("")')
                self.assert_refused(own, 2, NO_GPU, "realise", "mine")
                self.assertFalse(own.lock.exists())
