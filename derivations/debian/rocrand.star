"""rocRAND from Debian's upstream tarball: a real HIP library that takes minutes, not hours."""

load("../helpers.star", "cmake")
load("toolchain.star", "CMAKE_OPTIONS", "toolchain")

def rocrand(arch):
    """rocRAND, compiled from source."""
    return derivation(
        name = "rocrand",
        base = toolchain().root,
        compiler_cache = True,
        src = debian_source("rocrand", setting("debian_suite")),
        arch = arch,
        run = cmake(CMAKE_OPTIONS | {"GPU_TARGETS": "$ARCH", "ROCM_SYMLINK_LIBS": "OFF"}),
        memory_per_job = "2G",
        resumable = True,
    )
