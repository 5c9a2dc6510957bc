"""rocBLAS from Debian's upstream tarball, for the arches that the package has no kernels for."""

load("../apt.star", "install")
load("../components/rocblas.star", "build_rocblas", "rocblas_phases")
load("toolchain.star", "CMAKE_OPTIONS", "toolchain", "uncached_toolchain")

_TENSILE_NEEDS = ["libmsgpack-cxx-dev", "python3-joblib", "python3-msgpack", "python3-rich", "python3-yaml"]

# Without Tensile rocBLAS lacks its 8-bit float products. MIOpen names them, and would not even load.
_COMPLETE = """
cp -a /in/library/. /out
cd /out/usr/lib/x86_64-linux-gnu
cat > /tmp/excluded.c <<END
/* rocblas_status_excluded_from_build */
int rocblas_gemm_ex3(void) { return 14; }
int rocblas_gemm_batched_ex3(void) { return 14; }
int rocblas_gemm_strided_batched_ex3(void) { return 14; }
END
set -- /usr/lib/llvm-*/bin/clang
"$1" -shared -fPIC -Wl,-soname,librocblas-excluded.so /tmp/excluded.c -o librocblas-excluded.so
patchelf --add-needed librocblas-excluded.so "$(realpath librocblas.so)"
"""

def tensile():
    """`None` where the mirror does not serve it."""
    return debian_source("rocblas", setting("debian_suite"), component = "tensile", optional = True)

def rocblas(arch):
    """rocBLAS, compiled from source."""
    system, inputs, flags = toolchain(), {}, {}
    if tensile():
        system = install(name = "tensile-needs", on = system, packages = _TENSILE_NEEDS)
        inputs, flags = {"tensile": tensile()}, {"PYTHONPATH": "/in/tensile"}
    src = debian_source("rocblas", setting("debian_suite"))
    platform = struct(base = [system.root], inputs = inputs, flags = flags, src = src, patches = setting("rocm_version"))
    return build_rocblas(arch, platform, rocblas_phases(".", "/in/tensile" if inputs else None, "/usr", CMAKE_OPTIONS))

def own_rocblas(arch):
    """The layer that replaces the packaged library, as a list of one tree or none."""
    packaged = setting("rocblas_arches", [])
    is_served = all([it in packaged for it in arch.split(";")]) and not setting("rocblas_from_source", False)
    if not packaged or is_served:
        return []
    library = select(rocblas(arch), "usr/lib/*/{librocblas.so*,rocblas}")
    return [library if tensile() else _completed(arch, library)]

def _completed(arch, library):
    return derivation(
        name = "rocblas-completed",
        base = install(name = "patchelf", on = uncached_toolchain(), packages = ["patchelf"]).root,
        inputs = {"library": library},
        arch = arch,
        run = _COMPLETE,
    )
