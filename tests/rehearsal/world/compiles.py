"""What every SDK's compiler cache must do, for a test case that has a `project`."""

import json
import uuid

from .files import write
from .inspection import gpu_code, wheel_files


class CompilerCacheTests:
    def build(self, target: str, name: str) -> tuple[dict, bytes]:
        """The step's hits and misses, and its library."""
        said = self.project.rdrv("realise", "--json", target, f"--set=mixed_name={name}")
        (step,) = [
            it for it in json.loads(said)["steps"] if it["name"] == f"{name}.{target.split('.')[1]}"
        ]
        result = self.project.folder / "result" / target
        if "wheel" in target:
            library = wheel_files(result, "mixed-1-*.whl")["mixed/libkernel.so"]
        else:
            library = next(result.glob("**/libkernel.so")).read_bytes()
        return step["compiles"], library

    def check_helper(self, helper: str):
        name, folder = f"mixed-{uuid.uuid4().hex}", self.project.folder / "mixed"
        write(folder / "device.h", f"#define FACTOR 2 // {name}\n")
        compiles, first = self.build(f"{helper}.gfx1201", name)
        self.assertEqual(compiles, {"hits": 0, "misses": 2})

        compiles, other = self.build(f"{helper}.gfx1100", name)
        self.assertEqual(compiles, {"hits": 1, "misses": 1})
        self.assertEqual(gpu_code(other), {"gfx1100"})

        write(folder / "unused", name)
        compiles, same = self.build(f"{helper}.gfx1201", name)
        self.assertEqual(compiles, {"hits": 2, "misses": 0})
        self.assertEqual(same, first)

        write(folder / "device.h", f"#define FACTOR 3 // {name}\n")
        compiles, changed = self.build(f"{helper}.gfx1201", name)
        self.assertEqual(compiles, {"hits": 1, "misses": 1})
        self.assertNotEqual(changed, first)

    def test_a_cmake_project_compiles_nothing_twice(self):
        self.check_helper("mixed-cmake")

    def test_a_wheel_compiles_nothing_twice(self):
        self.check_helper("mixed-wheel")

    def test_an_imported_application_compiles_nothing_twice(self):
        self.check_helper("mixed-imported")

    def test_an_image_has_no_ccache(self):
        script = "find /opt/rocm/ /usr/bin /usr/local -name 'ccache' -o -name '*-uncached'"
        self.assertEqual(self.project.shell("system.gfx1201", script), "")
