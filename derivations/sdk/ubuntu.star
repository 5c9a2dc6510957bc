"""The platform of the release and nightly tracks."""

load("../amd/own_rocblas.star", "replace_rocblas")
load("../amd/parts.star", "libraries")
load("../amd/python.star", "PYTHON_HOME", "PYTHON_VERSION", "python")
load("../amd/toolchain.star", "toolchain", "toolchain_system")
load("../ccache.star", "WRAP_HIPCC")
load("../helpers.star", "SYSTEM_PATH")
load("../rocm_base.star", "rocm_base")
load("loader.star", "registered")
load("packages.star", "added")

def ubuntu_platform():
    return struct(
        python = PYTHON_VERSION,
        path = "{}/bin:{}".format(PYTHON_HOME, SYSTEM_PATH),
        tools = _tools,
        bare = _bare,
        own_sdk = _own_sdk,
    )

def _tools(name, packages):
    return toolchain() + added(name, toolchain_system(), packages)

def _bare(name, packages):
    os = rocm_base().os
    return [os.root] + added(name, os, packages) + [python()]

def _own_sdk(arch, name, packages):
    system = rocm_base()
    base = _tools(name + "-build-packages", packages) + [libraries()]
    layers = [for_arch(layer, None) for layer in system.layers] + added(name + "-packages", system, packages)
    layers += [python(), for_arch(system.root, arch, shared = False)]
    loader = registered(name + "-loader", base, after = {"ccache": WRAP_HIPCC})
    return struct(base = base + [loader], runtime = layers + replace_rocblas(arch, layers))
