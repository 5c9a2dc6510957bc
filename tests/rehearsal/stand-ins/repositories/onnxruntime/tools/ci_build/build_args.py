import argparse


def parse_arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ["--config", "--build_dir", "--cmake_generator", "--migraphx_home"]:
        parser.add_argument(name, required=True)
    # Without one of these, upstream would stop, use the network or make no wheel for the GPU.
    for name in [
        "--allow_running_as_root",
        "--build_wheel",
        "--compile_no_warning_as_error",
        "--skip_submodule_sync",
        "--skip_tests",
        "--use_migraphx",
    ]:
        parser.add_argument(name, action="store_true", required=True)
    for name in ["--update", "--build", "--no_telemetry"]:
        parser.add_argument(name, action="store_true")
    parser.add_argument("--cmake_extra_defines", nargs="+", default=[])
    return parser.parse_args()
