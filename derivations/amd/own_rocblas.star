"""rocBLAS from source, for the old arches that AMD's packages may have no kernels for."""

load("../components/rocblas.star", "build_rocblas", "rocblas_phases")
load("../components/venv.star", "requirements")
load("../rocm_base.star", "rocm_base")
load("arches.star", "has_old_arch")
load("parts.star", "hip")
load("pins.star", "pins")
load("python.star", "PYTHON_VERSION")
load("toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "toolchain")
load("upstream.star", "github", "pin_file")
load("venv.star", "fill")

_OPTIONS = {
    "BUILD_CLIENTS_BENCHMARKS": "OFF",
    "BUILD_CLIENTS_SAMPLES": "OFF",
    "BUILD_CLIENTS_TESTS": "OFF",
    "CMAKE_CXX_COMPILER": "/opt/rocm/bin/amdclang++",
    "CMAKE_C_COMPILER": "/opt/rocm/bin/amdclang",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_PREFIX_PATH": "/opt/rocm",
    "ROCM_PATH": "/opt/rocm",
}

# Older Tensile knows the package only by a name that Ubuntu does not give it.
_ALIAS_MSGPACK = """
mkdir -p /usr/local/lib/cmake/msgpackc-cxx
cat > /usr/local/lib/cmake/msgpackc-cxx/msgpackc-cxx-config.cmake <<END
find_package(msgpack-cxx CONFIG REQUIRED)
if(NOT TARGET msgpackc-cxx)
    add_library(msgpackc-cxx ALIAS msgpack-cxx)
endif()
END
"""

_HAS_KERNELS = """
has_kernels() {
    for arch in $(echo "$ARCH" | tr ';' ' '); do
        find "$1" -name "*TensileLibrary*$arch*" | grep -q . || return 1
    done
}
"""

# What a base holds is known only once it is built, so each phase asks.
_UNLESS_PACKAGED = _HAS_KERNELS + "! has_kernels /in/packaged || exit 0\n"

_CHECK = _HAS_KERNELS + """
if ! has_kernels /out/opt/rocm/lib/rocblas/library; then
    echo "Tensile made no kernels for $ARCH" >&2
    exit 1
fi
"""

# The packaged kernels do not fit another build of the library, and could shadow its own.
_REPLACE = """
[ -e /in/rocblas/opt/rocm ] || exit 0
cd /opt/rocm/core/
rm -rf include/rocblas lib/cmake/rocblas lib/librocblas.so* lib/rocblas
cp -a /in/rocblas/opt/rocm/. .
"""

def rocblas(arch):
    """rocBLAS, under /opt/rocm. On `nightly` the tree is empty if the base has kernels for `arch`."""
    return once(_rocblas, arch)

def own_rocblas(arch):
    """What to stack on ROCm's libraries: a list of one tree or none."""
    return [rocblas(arch)] if has_old_arch(arch) else []

def replace_rocblas(arch, root):
    """Layers that put `own_rocblas` into `root`, a system with ROCm."""
    return [
        derivation(
            name = "rocblas-layer",
            base = root,
            inputs = {"rocblas": own},
            arch = arch,
            capture = "/",
            run = _REPLACE,
        )
        for own in own_rocblas(arch)
    ]

def _sources():
    ref = "therock-" + pins().line if pins().is_release else "develop"
    address = github("ROCm/rocm-libraries")
    code = git(address, ref, paths = ["cmake", "projects/rocblas", "shared/tensile"])
    needs = requirements(pin_file(code, "shared/tensile/requirements.txt"))
    return struct(ref = ref, code = code, wheels = wheels(name = "tensile", requirements = needs, python = PYTHON_VERSION))

def _rocblas(arch):
    sources = once(_sources)
    inputs = {"wheels": sources.wheels}
    phases = {"venv": fill(BUILD_VENV, inputs), "alias-msgpack": _ALIAS_MSGPACK}
    phases |= rocblas_phases("projects/rocblas", "/src/shared/tensile", "/opt/rocm", _OPTIONS) | {"check": _CHECK}
    if not pins().is_release and has_old_arch(arch):
        inputs["packaged"] = select(rocm_base().root, under = "opt/rocm/lib/rocblas/library", optional = True)
        phases = {name: _UNLESS_PACKAGED + script for name, script in phases.items()}
    platform = struct(
        base = toolchain("rocblas-tools", ["libmsgpack-cxx-dev"]) + [hip()],
        inputs = inputs,
        flags = BUILD_FLAGS | {"HIP_PATH": "/opt/rocm", "PYTHONPATH": "/src/shared/tensile"},
        src = sources.code,
        patches = sources.ref,
    )
    return build_rocblas(arch, platform, phases)
