"""How rocBLAS is built, on every track that compiles it."""

load("../ccache.star", "compilers")
load("../helpers.star", "cmake")

# AMD's packages lack kernels for these, or soon will.
OLD_ARCHES = ["gfx900", "gfx906", "gfx90c"]

def rocblas_phases(source, tensile, prefix, options):
    """`source` and `tensile` are folders in the sandbox. Without Tensile, pass `None`."""
    common = {
        "BUILD_WITH_HIPBLASLT": "OFF",
        "BUILD_WITH_TENSILE": "ON" if tensile else "OFF",
        "GPU_TARGETS": "$ARCH",
        "ROCM_SYMLINK_LIBS": "OFF",
    }
    if tensile:
        common |= {
            # Otherwise configuring installs Tensile and its requirements from the network.
            "BUILD_WITH_PIP": "OFF",
            "Tensile_CPU_THREADS": "$JOBS",
            "Tensile_DIR": tensile + "/Tensile/cmake",
            "Tensile_ROOT": tensile + "/Tensile",
        }
    return cmake(common | options, source = source, prefix = prefix)

def build_rocblas(arch, platform, phases):
    """Runs `phases`, which hold those of `rocblas_phases`. `platform` is a struct of:

    - `base`, `inputs` and `flags`: HIP, the build tools and Tensile;
    - `src`: the source; `patches`: the name of its folder in patches/rocblas.
    """
    return derivation(
        name = "rocblas",
        base = platform.base,
        compiler_cache = compilers(platform.base),
        src = platform.src,
        patches = ["patches/rocblas/{}/*.patch".format(platform.patches)],
        inputs = platform.inputs,
        arch = arch,
        flags = platform.flags,
        run = phases,
        memory_per_job = "4G",
        resumable = True,
    )
