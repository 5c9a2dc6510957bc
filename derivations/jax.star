"""JAX on ROCm: its plugin wheels, and an image that holds them."""

load("amd/arches.star", "has_hipblaslt_kernels")
load("amd/own_rocblas.star", "replace_rocblas")
load("amd/pins.star", "pins")
load("amd/python.star", "PYTHON_VERSION")
load("jax/published.star", "published_wheels")
load("jax/settings.star", "jax_settings")
load("jax/source.star", "built_wheels")
load("jax/venv.star", "jax_env", "jax_venv")
load("python_base.star", "python_base")
load("rocm_base.star", "rocm_base")

def jax_wheels(arch):
    """JAX's PJRT wheel, and a plugin wheel for each Python."""
    made = _wheels(arch)
    return stack(made.pjrt, [made.plugin(python) for python in jax_settings().pythons])

def jax(arch):
    """An image with JAX for the GPU."""
    base, made = rocm_base(), _wheels(arch)

    # These are the layers of `final` too, so that a host with both images keeps ROCm once.
    rocm = [for_arch(layer, None) for layer in base.layers] + python_base().layers
    rocm.append(for_arch(base.root, arch, shared = False))
    rocm += replace_rocblas(arch, rocm)

    on_gpu = ["HIP", "rocBLAS", "MIOpen", "JAX"] + (["hipBLASLt"] if has_hipblaslt_kernels(arch) else [])
    on_gpu += ["jax_rocm{}_plugin".format(made.rocm_major)] if made.rocm_major else []
    description = "ROCm {} with JAX {}".format(pins().rocm or "nightly", jax_settings().version)
    return image(
        name = "jax",
        arch = arch,
        layers = rocm + jax_venv(arch, rocm, {"pjrt": made.pjrt, "plugin": made.plugin(PYTHON_VERSION)}),
        env = jax_env() | {"ROCM_ARCH": arch},
        components = {name: "gpu" for name in on_gpu},
        cmd = ["/bin/bash"],
        tags = _tags(arch),
        labels = {"org.opencontainers.image.description": description},
    )

def _wheels(arch):
    """`pjrt` is a tree, and `plugin(python)` gives one. `rocm_major` is empty if only the built base tells it."""
    return once(built_wheels, arch) if jax_settings().ref else once(published_wheels)

def _tags(arch):
    builds = [pins().release_tag] if pins().release_tag else ["latest", rocm_base().day]
    name = "-".join(find_all("[A-Za-z0-9]+", arch))
    return ["jax{}-{}-{}".format(jax_settings().version, build, name) for build in builds if build]
