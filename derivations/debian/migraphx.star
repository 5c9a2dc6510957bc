"""Debian's MIGraphX, for the arches that its package has code for."""

load("../apt.star", "install")
load("cpu_torch.star", "pytorch")

def has_migraphx(arch):
    return all([it in setting("migraphx_arches", []) for it in arch.split(";")])

def migraphx():
    return install(
        name = "migraphx",
        on = pytorch(),
        packages = ["libmigraphx-c3", "migraphx"],
        after = {"link": "ln -s ../../../usr/bin/migraphx-driver /opt/rocm/bin/"},
    )
