"""SuperBench's own benchmarks in C++: a step for each of its CMake projects that ROCm can build."""

load("../amd/parts.star", "libraries")
load("../amd/upstream.star", "pin_file")
load("../ccache.star", "compilers")
load("../helpers.star", "cmake")
load("openmpi.star", "openmpi")
load("sources.star", "superbench_files")
load("toolchain.star", "SB_HOME", "TOOL_FLAGS", "build_tools")

_FOLDER = "superbench/benchmarks/micro_benchmarks"

_HIP_FLAGS = {
    "CXX": "/opt/rocm/bin/hipcc",
    # hipBLASLt's names for its types since ROCm 6.
    "USE_HIPBLAS_COMPUTETYPE": "1",
    "USE_HIP_DATATYPE": "1",
}

def micro_benchmarks(arch):
    """Each one's `tree`, and the `gpu_programs` among its files."""
    return [_build(project, arch) for project in once(_projects)]

def _projects():
    code, projects = superbench_files([_FOLDER]), []
    for path in glob(code, _FOLDER + "/*/CMakeLists.txt"):
        folder, text = path.split("/")[-2], pin_file(code, path)
        uses_hip = "rocm_common.cmake" in text
        if uses_hip or "cuda" not in text.lower():
            projects.append(struct(
                folder = folder,
                code = select(code, [folder, "*.cmake"], under = _FOLDER),
                gpu_programs = find_all(r"install\(\s*TARGETS\s+(\w+)", text) if uses_hip else [],
                uses_hip = uses_hip,
                uses_mpi = "MPI" in text,
            ))
    if not any([it.uses_hip for it in projects]):
        fail("SuperBench has no benchmark for ROCm in {}: set another superbench_ref".format(_FOLDER))
    return projects

def _build(project, arch):
    base, flags, options = build_tools(), TOOL_FLAGS, {}
    if project.uses_hip:
        base = base + [libraries()]
        flags = flags | _HIP_FLAGS | {"AMDGPU_TARGETS": arch.replace(";", " ")}
        options = {"GPU_TARGETS": "$ARCH"}
    tree = derivation(
        name = "sb-" + project.folder,
        base = base + ([openmpi()] if project.uses_mpi else []),
        compiler_cache = compilers(base),
        src = project.code,
        arch = arch if project.uses_hip else None,
        flags = flags,
        run = cmake(options, source = project.folder, prefix = SB_HOME),
    )
    return struct(tree = tree, gpu_programs = project.gpu_programs)
