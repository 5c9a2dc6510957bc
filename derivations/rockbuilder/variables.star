"""The variables that RockBuilder sets, and its way of expanding them."""

load("../ccache.star", "with_ccache_links")
load("../helpers.star", "SYSTEM_PATH")

VENV = "/opt/rockbuilder/venv"

_HOME = "/tmp/rockbuilder"
_ROCM = "/opt/rocm"

# Holds the place of the job count, which is in no key, and so is known only once the step runs.
_JOBS = "\000"

_REFERENCE = r"(?s)\$\{[^}]*\}|\$[A-Za-z0-9_]+|[^$]+|\$"
_QUOTED = r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\[^$]|[^'"\\]+|."""

def _prepended(variables, name, folders):
    return {name: ":".join(folders + ([variables[name]] if variables.get(name) else []))}

def venv_variables(variables):
    """`variables` with the Python environment active."""
    variables = {"PATH": SYSTEM_PATH} | variables
    return variables | _prepended(variables, "PATH", [VENV + "/bin"]) | {"VIRTUAL_ENV": VENV}

def rocm_variables(variables):
    """`variables` with those that tell where the SDK's parts are."""
    llvm = _ROCM + "/llvm"
    return variables | {
        "CLANG_BIN_DIR": llvm + "/bin",
        "CLANG_CC_EXEC": llvm + "/bin/clang",
        "CLANG_CXX_EXEC": llvm + "/bin/clang++",
        "CLANG_HOME": llvm,
        "CLANG_LIB_DIR": llvm + "/lib",
        "DEVICE_LIB_PATH": _ROCM + "/amdgcn/bitcode",
        "HIPCC_BIN_DIR": _ROCM + "/bin",
        "HIPCC_EXEC": _ROCM + "/bin/hipcc",
        "HIPCC_HOME": _ROCM,
        "HIPCC_LIB_DIR": _ROCM + "/lib",
        "HIP_DEVICE_LIB_PATH": _ROCM + "/amdgcn/bitcode",
        "ROCM_HOME": _ROCM,
        "ROCM_PATH": _ROCM,
    } | _prepended(variables, "PATH", [_ROCM + "/bin", llvm + "/bin"]) | _prepended(variables, "LD_LIBRARY_PATH", [_ROCM + "/lib"])

def variables_of(app, sdk_flags, arch):
    """All that the commands of `app` see: RockBuilder's variables, then each line of its `env`."""

    # RockBuilder leaves this one to each application, and Triton's builds fail with it.
    sdk_flags = {name: value for name, value in sdk_flags.items() if name != "CMAKE_PREFIX_PATH"}
    variables = venv_variables(sdk_flags if app.uses_sdk else {}) | {
        "RCB_AMDGPU_BASE_TARGETS": arch,
        "RCB_AMDGPU_TARGETS": arch,
        "RCB_APP_BUILD_DIR": _HOME + "/build/" + app.name,
        "RCB_APP_SRC_DIR": "/src",
        "RCB_APP_VERSION": app.version[:8],
        "RCB_ARTIFACT_EXPORT_DIR": "/opt/rockbuilder/wheels",
        "RCB_BUILD_DIR": _HOME + "/build",
        "RCB_HOME_DIR": _HOME,
        "RCB_MODERATE_CPU_JOB_COUNT_COMPILE": _JOBS,
        "RCB_MODERATE_CPU_JOB_COUNT_LINK": _JOBS,
        "RCB_PYTHON_PATH": VENV + "/bin",
        "RCB_SAFE_CPU_JOB_COUNT_COMPILE": _JOBS,
        "RCB_SAFE_CPU_JOB_COUNT_LINK": _JOBS,
        "RCB_SRC_DIR": _HOME + "/src_apps",
        "RCB_THEROCK_SANITIZER": "NONE",
        "ROCM_HOME": _ROCM,
        "ROCM_HOME_BIN_DIR": _ROCM + "/bin",
        "ROCM_HOME_LIB_DIR": _ROCM + "/lib",
        "ROCM_PATH": _ROCM,
    }
    if app.compiler_cache:
        variables = with_ccache_links(variables)
    if app.uses_sdk:
        variables = rocm_variables(variables)
    for line in app.env:
        name, equals, value = [part.strip() for part in line.partition("=")]
        if not equals:
            fail("`{}` in the `env` of {} is not NAME=VALUE".format(line, app.name))
        if value:
            variables[name] = expand(variables, value)
    return variables

def expand(variables, text):
    """Python's `os.path.expandvars`: an unknown variable stays as it is written."""
    return "".join([variables.get(_name(piece), piece) for piece in find_all(_REFERENCE, text)])

def _name(piece):
    return piece[2:-1] if piece.startswith("${") else piece[1:] if piece.startswith("$") else None

def expand_script(variables, script):
    """`script` with its variables replaced before the shell reads it, even between single quotes."""

    # The shell would take the `;` between two arches for the end of a command.
    harmless = {name: value for name, value in variables.items() if not find_all(";gfx", value)}
    return "".join([
        expand(variables, part).replace(_JOBS, "'\"$JOBS\"'") if part.startswith("'") else expand(harmless, part).replace(_JOBS, "${JOBS}")
        for part in find_all(_QUOTED, script)
    ])

def quoted(value):
    """A variable's value as one word for the shell."""
    return '"$JOBS"'.join(["'{}'".format(part.replace("'", "'\\''")) if part else "" for part in value.split(_JOBS)]) or "''"

def _is_flag(name, value):
    return name not in ["ARCH", "JOBS"] and _JOBS not in value

def flags_of(variables):
    """Those that a derivation's `flags` can carry."""
    return {name: value for name, value in variables.items() if _is_flag(name, value)}

def exports_of(variables):
    """A line that sets the others."""
    return "export {}\n".format(" ".join([name + "=" + quoted(value) for name, value in variables.items() if not _is_flag(name, value)]))
