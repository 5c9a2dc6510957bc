"""Virtual environments with the Python of AMD's tracks."""

load("../components/venv.star", "common_wheels_for", "fill_venv")
load("../rocm_base.star", "rocm_base")
load("python.star", "PYTHON_HOME", "PYTHON_VERSION", "python")

_PROGRAM = "{}/bin/python{}".format(PYTHON_HOME, PYTHON_VERSION)

def fill(venv, inputs):
    return fill_venv(_PROGRAM, venv, inputs)

def common_wheels():
    return once(common_wheels_for, PYTHON_VERSION)

def venv_python():
    """Its base has no ROCm, so that a new night's does not make an environment again."""
    return struct(program = _PROGRAM, base = [rocm_base().os.root, python()], common = common_wheels())
