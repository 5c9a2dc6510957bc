"""What Debian gives ONNX Runtime's build: its source package, MIGraphX, and libraries in place of its downloads."""

load("../apt.star", "install")
load("../components/onnxruntime.star", "build_onnxruntime")
load("build_system.star", "BUILD_FLAGS", "build_system")
load("rocm.star", "LINK_FILES")
load("source.star", "patched_source")

_PACKAGES = [
    "libabsl-dev",
    "libboost-dev",
    "libcpuinfo-dev",
    "libdlpack-dev",
    "libeigen3-dev",
    "libflatbuffers-dev",
    "libhowardhinnant-date-dev",
    "libmigraphx-c-dev",
    "libmsgsl-dev",
    "libonnx-dev",
    "libprotobuf-dev",
    "libre2-dev",
    "libsafeint-dev",
    "migraphx-dev",
    "nlohmann-json3-dev",
    "pybind11-dev",
    "zlib1g-dev",
]

def ort_wheel(arch):
    """The wheels of ONNX Runtime, with its MIGraphX provider."""
    source = once(patched_source, "onnxruntime", "ort_version")
    return build_onnxruntime(arch, struct(
        base = [once(_tools).root],
        inputs = {},
        flags = BUILD_FLAGS,
        src = source.src,
        patches = source.version,
        defines = {
            "FETCHCONTENT_FULLY_DISCONNECTED": "ON",
            "PYTHON_VERSION": setting("debian_python"),
            "eigen_SOURCE_PATH": "/usr/include/eigen3",
            "onnxruntime_DISABLE_ABSEIL": "ON",
            "onnxruntime_USE_FULL_PROTOBUF": "ON",
            "onnxruntime_USE_PREINSTALLED_EIGEN": "ON",
        },
        prepare = {},
    ))

def _tools():
    return install(name = "ort-tools", on = build_system(), packages = _PACKAGES, after = {"link": LINK_FILES})
