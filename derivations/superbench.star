"""The image of Microsoft's SuperBench: `sb`, its benchmarks and the tools that they call."""

load("amd/arches.star", "has_hipblaslt_kernels")
load("amd/pins.star", "pins")
load("amd/python.star", "python")
load("amd/torch_venv.star", "torch_venv")
load("components/venv.star", "TORCH_VENV")
load("helpers.star", "SYSTEM_PATH")
load("rocm_base.star", "rocm_base")
load("superbench/arches.star", "arch_list")
load("superbench/clients.star", "hipblaslt_bench", "rccl_tests", "rocblas_bench")
load("superbench/micro_benchmarks.star", "micro_benchmarks")
load("superbench/openmpi.star", "openmpi")
load("superbench/sources.star", "rocm_commit", "superbench_commit")
load("superbench/system.star", "system_layer")
load("superbench/third_party.star", "bus_bandwidth", "docker_client", "fio", "mlc", "perftest")
load("superbench/toolchain.star", "MPI_HOME", "SB_HOME")
load("superbench/transformer_engine.star", "has_fused_attention")
load("superbench/venv.star", "venv_layer")

_WITHOUT_RCCL = ["gfx1103", "gfx1150", "gfx1152", "gfx1153"]

_LIBRARIES = ["HIP", "PyTorch", "RCCL", "hipBLASLt", "rocBLAS", "transformer_engine"]
_PROGRAMS = ["all_reduce_perf", "hipBusBandwidth", "hipblaslt-bench", "rocblas-bench"]

_NO_ATTENTION = "Transformer Engine has no fused attention: its AOTriton lacks kernels for one of these arches."

def superbench(arch):
    """An image with SuperBench's benchmarks."""
    arches = arch_list(arch)
    for it in arches:
        if not has_hipblaslt_kernels(it) or it in _WITHOUT_RCCL:
            library = "RCCL" if it in _WITHOUT_RCCL else "hipBLASLt"
            fail("SuperBench needs {}, which AMD does not build for {}: ask for other arches".format(library, it))
    shared, own = once(_shared), micro_benchmarks(arch)
    tools = stack(rocblas_bench(arch), hipblaslt_bench(arch), rccl_tests(arch), bus_bandwidth(arch), [it.tree for it in own])
    layers = shared.layers + [for_arch(rocm_base().root, arch, shared = False)] + torch_venv(arch).layers + [tools]
    on_gpu = _LIBRARIES + _PROGRAMS + [program for it in own for program in it.gpu_programs]
    return image(
        name = "superbench",
        arch = arch,
        # What changes most often comes last, so that registries and hosts keep the rest once.
        layers = layers + [venv_layer(arch, layers, shared.env)],
        env = shared.env | {"ROCM_ARCH": arch},
        components = {name: "gpu" for name in on_gpu},
        cmd = ["/bin/bash"],
        tags = ["-".join(["superbench", prefix] + arches) for prefix in shared.tag_prefixes],
        labels = shared.labels,
        notes = [] if has_fused_attention(arch) else [_NO_ATTENTION],
    )

def _shared():
    base = rocm_base()
    path = [TORCH_VENV + "/bin", MPI_HOME + "/bin", SB_HOME + "/bin", base.env.get("PATH", SYSTEM_PATH), "/opt/rocm/bin"]
    return struct(
        layers = [for_arch(layer, None) for layer in base.layers] +
                 [system_layer(), python(), mlc(), stack(docker_client(), openmpi(), fio(), perftest())],
        env = base.env | {
            "MPI_HOME": MPI_HOME,
            "PATH": ":".join(path),
            "ROCM_PATH": "/opt/rocm",
            "SB_HOME": SB_HOME,
            "SB_MICRO_PATH": SB_HOME,
            "VIRTUAL_ENV": TORCH_VENV,
        },
        labels = {
            "org.opencontainers.image.description": "SuperBench on ROCm " + (pins().rocm or "nightly"),
            "org.opencontainers.image.revision": superbench_commit(),
        } | {"rdrv.commit." + name: rocm_commit(name) for name in ["rocm-libraries", "rocm-systems"]},
        tag_prefixes = [pins().release_tag] if pins().release_tag else ["latest"] + ([base.day] if base.day else []),
    )
