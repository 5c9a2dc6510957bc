"""PyTorch: AMD's wheels where a whole set exists, else a build against /opt/rocm."""

load("../components/pytorch.star", "RUN_REQUIREMENTS", "build_pytorch")
load("aotriton.star", "USE_AOTRITON", "aotriton_inputs")
load("arches.star", "has_old_arch")
load("own_rocblas.star", "own_rocblas")
load("parts.star", "libraries")
load("prebuilt.star", "torch_device_wheels", "torch_host_wheels")
load("tiers.star", "torch_choice")
load("toolchain.star", "BUILD_FLAGS", "BUILD_VENV", "REGISTER_LIBRARIES", "toolchain")
load("torch_source.star", "torch_source")
load("venv.star", "common_wheels", "fill")

def pytorch(arch):
    """Has two trees of wheels: `own`, for this arch, and `shared`, which that needs beside `common_wheels`."""
    return once(_pytorch, arch)

def pytorch_wheels(arch):
    """PyTorch's wheel, and those that it needs."""
    return stack(pytorch(arch).shared, pytorch(arch).own)

def _pytorch(arch):
    choice = torch_choice(arch)
    if choice["tier"] == "source":
        version = torch_source().version
        return struct(is_prebuilt = False, version = version, shared = once(_run_wheels), own = _build(arch))
    shared, own = torch_host_wheels(choice), torch_device_wheels(choice, arch)
    return struct(is_prebuilt = True, version = choice["version"], shared = shared, own = own)

def _run_wheels():
    return wheels(name = "pytorch-run", requirements = RUN_REQUIREMENTS, on = common_wheels())

def torch_build_base(arch):
    """Where torch and its companions are compiled."""
    packages = ["libdrm-dev", "libjpeg-dev", "libopenblas-dev", "libpng-dev", "libwebp-dev"]
    return toolchain("pytorch-tools", packages) + [libraries()] + own_rocblas(arch)

def _build(arch):
    source = torch_source()
    return build_pytorch(arch, struct(
        base = torch_build_base(arch),
        inputs = {"tools": source.tools} | aotriton_inputs(source.aotriton, arch),
        flags = BUILD_FLAGS | {"USE_ROCM_CK_GEMM": "0" if has_old_arch(arch) else "1"},
        src = source.code,
        version = source.version,
        patches = source.version,
        prepare = {"libraries": REGISTER_LIBRARIES, "venv": fill(BUILD_VENV, ["tools"])},
        environment = USE_AOTRITON,
    ))
