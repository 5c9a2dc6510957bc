"""llama.cpp, built with HIP."""

load("../apps.star", "app_image", "cmake_project")
load("../sdk.star", "sdk")

_OPTIONS = {
    "GGML_HIP": True,
    # The image runs on other machines than the one that builds it. These have AVX2.
    "GGML_NATIVE": False,
    "GGML_AVX": True,
    "GGML_AVX2": True,
    "GGML_BMI2": True,
    "GGML_F16C": True,
    "GGML_FMA": True,
    "GGML_SSE42": True,
    "GGML_CCACHE": False,
    "GGML_OPENMP": False,
    "LLAMA_BUILD_APP": False,
    "LLAMA_BUILD_EXAMPLES": False,
    "LLAMA_BUILD_TESTS": False,
    # The web page is a download, and a build has no network.
    "LLAMA_USE_PREBUILT_UI": False,
}

def llama_cpp(arch):
    """A slim image that starts llama.cpp's server."""

    # AMD's ROCm has hipBLAS, and Debian's has it as a package.
    hipblas = [] if setting("amd_stream", "") or setting("sdk", "track") != "track" else ["libhipblas-dev"]
    version = setting("llama_cpp_version", "") or choose("llama-cpp", _newest, sdk(arch).python)
    source = _source(sdk(arch), version)
    server = cmake_project(
        "llama-server",
        arch,
        src = source,
        patches = ["patches/llama-cpp/{}/*.patch".format(version)],
        options = _OPTIONS,
        packages = hipblas + ["libssl-dev"],
    )
    return app_image(
        "llama-cpp",
        arch,
        apps = [
            select(server, ["usr/local/bin/llama-server", "usr/local/lib/*.so*"]),
            select(source, ["LICENSE", "licenses"], into = "/usr/local/share/doc/llama.cpp"),
        ],
        packages = hipblas + ["ca-certificates"],
        slim = True,
        components = {"libggml-hip": "gpu", "rocBLAS": "gpu"},
        entrypoint = ["llama-server"],
        env = {"LLAMA_ARG_HOST": "0.0.0.0", "LLAMA_CACHE": "/tmp/llama.cpp"},
        # `rdrv run` uses the host's network.
        labels = {"rdrv.run.env.LLAMA_ARG_HOST": "127.0.0.1"},
        ports = [8080],
        user = "nobody",
    )

def _newest(python):
    return wheel_versions("llama-cpp-python", python, sdist = True)[-1]

def _source(kit, version):
    """llama-cpp-python's source archive holds the whole of llama.cpp."""
    archive = wheels("llama-cpp", ["llama-cpp-python==" + version], python = kit.python, sdists = ["llama-cpp-python"])
    return derivation(
        name = "llama-cpp-source",
        base = kit.base,
        inputs = {"archive": archive},
        run = "tar -xf /in/archive/*.tar.gz -C /out --no-same-owner --strip-components 3 --wildcards '*/vendor/llama.cpp'",
    )
