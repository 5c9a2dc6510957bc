import shutil
import sys
from pathlib import Path
from subprocess import check_call

import numpy  # noqa: F401
from build_args import parse_arguments

arguments = parse_arguments()
build = Path(arguments.build_dir, arguments.config)
if arguments.update:
    telemetry = f"onnxruntime_USE_TELEMETRY={not arguments.no_telemetry}"
    defines = [f"-D{it}" for it in [telemetry, *arguments.cmake_extra_defines]]
    check_call(["cmake", "-G", arguments.cmake_generator, "-S", "cmake", "-B", build, *defines])
if arguments.build:
    check_call(["cmake", "--build", build])
    shutil.copy(build / "libonnxruntime_providers_migraphx.so", "onnxruntime")
    check_call([sys.executable, "setup.py", "bdist_wheel", "--dist-dir", build / "dist"])
