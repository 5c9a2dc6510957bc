import os
import sys
from subprocess import check_call

import yaml  # noqa: F401
from setuptools import setup

assert os.environ["USE_ROCM"] == "1" and os.environ["PYTORCH_BUILD_NUMBER"] == "1"
if "bdist_wheel" in sys.argv or "--cmake-only" in sys.argv:
    if not os.path.exists("build/build.ninja"):
        check_call(["cmake", "-G", "Ninja", "-B", "build"])
    if "--cmake-only" in sys.argv:
        sys.exit()
    jobs = ["--parallel", os.environ["MAX_JOBS"]] if "MAX_JOBS" in os.environ else []
    check_call(["cmake", "--build", "build", *jobs])

setup(
    name="torch",
    version=os.environ["PYTORCH_BUILD_VERSION"],
    install_requires=["filelock", "typing-extensions"],
    packages=["torch"],
    package_data={"torch": ["lib/**"]},
)
