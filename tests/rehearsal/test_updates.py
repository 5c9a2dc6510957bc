"""What `update` rebuilds when upstream moves, and what it does when upstream is down."""

import json
import unittest
import uuid

from world import built, indexes, packages, world
from world.inspection import rebuilt

# A store that was kept from an earlier run has not seen this.
NEWS = uuid.uuid4().hex


class Updates(unittest.TestCase):
    def publish_nightly(self, build: str, line: str, changes: dict):
        packages.publish_nightly(world().web.root, world().rocm, build, line, changes)
        self.addCleanup(packages.withdraw_nightly, world().web.root, build)

    def test_a_migraphx_commit_rebuilds_migraphx_ort_and_final_alone(self):
        project = built("nightly")
        world().github.move_migraphx("develop", BRANCH=NEWS)
        self.addCleanup(world().github.move_migraphx, "develop")
        self.assertEqual(rebuilt(project.realise("final.gfx900")), set())

        project.rdrv("update")
        self.assertNotRegex(project.lock.read_text(), "jax|superbench")
        self.assertEqual(
            rebuilt(project.realise("final.gfx900")),
            {"migraphx.gfx900", "ort.gfx900", "final-assembly.gfx900", "final.gfx900"},
        )
        script = "python3 -c 'import migraphx; print(migraphx.branch)'"
        self.assertEqual(project.shell("final.gfx900", script), NEWS)

    def rocmlir_after(self, build: str, line: str, changes: dict) -> tuple[set[str], dict]:
        """The steps that a new night rebuilds, and the compiles of rocMLIR."""
        project = built("nightly")
        self.publish_nightly(build, line, changes)
        project.rdrv("update")
        steps = json.loads(project.rdrv("realise", "--json", "migraphx.gfx1201"))["steps"]
        (compiles,) = [it["compiles"] for it in steps if it["name"] == "rocMLIR"]
        return rebuilt({it["name"]: it["outcome"] for it in steps}), compiles

    def test_a_new_night_with_the_same_compiler_compiles_nothing_of_rocmlir(self):
        steps, compiles = self.rocmlir_after("20260904-102", "10.2", {"include/hip/news.h": NEWS})
        self.assertEqual(steps, {"rocm-base", "rocMLIR", "migraphx.gfx1201"})
        self.assertEqual((compiles["hits"] > 0, compiles["misses"]), (True, 0))

    def test_a_new_compiler_recompiles_rocmlir(self):
        changes = {"lib/llvm/bin/clang.cfg": NEWS}
        _, compiles = self.rocmlir_after("20260905-103", "10.1", changes)
        self.assertEqual((compiles["hits"], compiles["misses"] > 0), (0, True))

    def test_an_index_that_is_down_fails_the_lock_and_changes_no_tier(self):
        project = built("release")
        before = project.lock.read_text()
        with world().web.outage(f"/{indexes.STABLE}/amd-torch-device-gfx1201"):
            result = project.attempt("update")
        self.assertEqual(result.returncode, 1)
        self.assertIn("503", result.stderr)
        self.assertEqual(project.lock.read_text(), before)
        choices = project.plan("pytorch.gfx1201", "--locked")["choices"]
        self.assertEqual(choices["pytorch.gfx1201"]["tier"], "stable")

    def test_an_index_that_is_down_fails_a_first_lock_too(self):
        project = built("release")
        with world().web.outage(f"/{indexes.STABLE}/"):
            result = project.attempt("plan", "pytorch.gfx1100")
        self.assertEqual(result.returncode, 1)
        self.assertIn("503", result.stderr)
        self.assertNotIn("gfx1100", project.lock.read_text())

    def test_a_full_lock_needs_no_server(self):
        project = built("release")
        before = len(world().web.requests)
        project.plan("final.gfx1201", "final.gfx900", "--locked")
        self.assertEqual(world().web.requests[before:], [])
