"""`sdk=system`: an install on this machine, hashed as a source."""

load("../amd/versions.star", "numbers")

def host_rocm(_platform, _arch):
    return once(_host_rocm)

def _host_rocm():
    home = setting("sdk_home", "/opt/rocm")
    if home.rstrip("/") in ["", "/usr"]:
        fail("sdk_home={} would take the whole OS: for a distribution's ROCm, use sdk=track on the debian track".format(home))
    folder = host_folder(home)
    compilers = glob(folder, ["bin/hipcc", "core-*/bin/hipcc"])
    if not compilers:
        fail("sdk_home={} has no bin/hipcc: name the folder that ROCm is installed in".format(home))

    # AMD's packages keep each release in a `core-X.Y`. The links beside those lead through /etc.
    cores = [path.partition("/")[0] for path in compilers if path.startswith("core-")]
    root = max(cores, key = lambda it: numbers(it.removeprefix("core-"))) if cores else "/"
    return select(folder, under = root, into = "opt/rocm")
