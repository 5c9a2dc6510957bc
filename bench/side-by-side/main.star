"""The graph of `final`, with steps that write one line. default.nix has the same."""

BUSYBOX = local("busybox")

def step(name, arch, copy, base = BUSYBOX, **inputs):
    return derivation(
        name = name,
        base = base,
        arch = arch,
        inputs = inputs,
        flags = {"LINE": "{} {}".format(name, copy)},
        run = 'echo "$LINE ${ARCH-}" > /out/line',
    )

def final(copy, arch):
    rocblas = step("rocblas", arch, copy)
    migraphx = step("migraphx", arch, copy, rocblas = rocblas)
    pytorch = step("pytorch", arch, copy, rocblas = rocblas)
    return step(
        "final",
        arch,
        copy,
        rocblas = rocblas,
        migraphx = migraphx,
        ort = step("ort", arch, copy, migraphx = migraphx),
        pytorch = pytorch,
        torchvision = step("torchvision", arch, copy, pytorch = pytorch),
        torchaudio = step("torchaudio", arch, copy, pytorch = pytorch),
    )

def copy_of_final(copy):
    return lambda arch: final(copy, arch)

def chain(base):
    """`links` steps, one after the other. A new `salt` has them all built again."""
    last = step("link", None, setting("salt", ""), base)
    for link in range(1, setting("links", 1)):
        last = step("link", None, "{} {}".format(setting("salt", ""), link), base, last = last)
    return last

def packed(name):
    return url("file:///project/{}.tar".format(name), unpack = True)

targets = {"final{}".format(copy): copy_of_final(copy) for copy in range(10)} | {
    "folder": lambda: local(setting("folder", "tree")),
    "tree": lambda: packed("tree"),
    "on-tree": lambda: chain(packed("tree")),
    "on-busybox": lambda: chain(packed("busybox")),
    "greeting": lambda: derivation(
        name = "greeting",
        base = packed(setting("base", "busybox")),
        flags = {"SALT": setting("salt", "")},
        run = "echo started",
    ),
}
