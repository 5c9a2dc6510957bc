"""One file for the host and one for the GPU, built by each helper that uses the compiler cache."""

load("apps.star", "cmake_project", "python_wheel")
load("rockbuilder.star", "app", "built")
load("scale.star", "library")

# The compiler cache goes by a step's name, so a new one starts empty in a store that was kept.
_NAME = setting("mixed_name", "mixed")

_BUILD = """
set -e
cc -c /in/mixed/host.c
$HIPCC_EXEC -fPIC -c /in/mixed/kernel.cpp
$HIPCC_EXEC -shared kernel.o -o /opt/libkernel.so
"""

def _imported(arch):
    it = app(_NAME, inputs = {"mixed": local("mixed")}, packages = ["make"], phases = {"build": _BUILD})
    return built([it], it, arch)

MIXED_TARGETS = {
    "mixed-cmake": lambda arch: cmake_project(_NAME, arch, local("mixed"), uses = [library(arch)]),
    "mixed-wheel": lambda arch: python_wheel(_NAME, arch, local("mixed"), flags = {"CC": "cc"}),
    "mixed-imported": _imported,
}
