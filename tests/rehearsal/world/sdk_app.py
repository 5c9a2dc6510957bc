"""A project with a HIP library, a wheel that uses it, and their image."""

import shutil

from .files import STAND_INS
from .inspection import gpu_code
from .project import Project
from .sdk import BUCKET


def with_app(project: Project, web_address: str) -> Project:
    shutil.copytree(STAND_INS / "sdk/app", project.folder, dirs_exist_ok=True)
    with open(project.folder / "derivations/main.star", "a") as main:
        main.write('load("scale.star", "SCALE_TARGETS")\ntargets |= SCALE_TARGETS\n')
        main.write('load("mixed.star", "MIXED_TARGETS")\ntargets |= MIXED_TARGETS\n')
    with open(project.folder / "rdrv.toml", "a") as config:
        config.write(f'"https://{BUCKET}/" = "{web_address}/{BUCKET}/"\n')
    return project


def settings(**values: object) -> list[str]:
    return [f"--set={name}={value}" for name, value in values.items()]


def library_code(project: Project, arch: str, **values: object) -> set[str]:
    """The arches that the library gets code for."""
    tree = project.result(f"library.{arch}", *settings(**values))
    return gpu_code((tree / "usr/local/lib/libscale.so").read_bytes())


def run_app(
    project: Project, script: str = "true", arch: str = "gfx1201", **values: object
) -> list[str]:
    """The lines of what the wheel makes of 2 in the checked image, and of `script`'s output."""
    project.realise(f"app.{arch}", *settings(**values))
    script = f"python3 -c 'import scale; print(scale.scale(2))'; {script}"
    command = ["run", f"app.{arch}", *settings(**values), "--", "sh", "-ec", script]
    return project.rdrv(*command).splitlines()
