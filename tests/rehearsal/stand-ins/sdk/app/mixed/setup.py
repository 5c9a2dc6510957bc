"""Calls hipcc by its path, as PyTorch's extensions do, and leaves the arch to its variables."""

import sys
from pathlib import Path
from subprocess import check_call

from setuptools import Extension, setup

Path("mixed").mkdir(exist_ok=True)
if "bdist_wheel" in sys.argv:
    check_call(["/opt/rocm/bin/hipcc", "-fPIC", "-c", "kernel.cpp"])
    check_call(["/opt/rocm/bin/hipcc", "-shared", "kernel.o", "-o", "mixed/libkernel.so"])
setup(
    name="mixed",
    version="1",
    packages=["mixed"],
    package_data={"mixed": ["*.so"]},
    ext_modules=[Extension("host", ["host.c"])],
)
