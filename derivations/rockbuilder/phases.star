"""An application's commands as the phases of a step."""

load("../helpers.star", "bounded_make")
load("variables.star", "expand", "expand_script", "exports_of", "quoted")

_GIVEN = ["init", "pre_config", "cmake_config", "config", "post_config", "build", "install", "post_install"]

# RockBuilder's three callbacks. Each ends the phase if it fails, even after `set +e`.
_FUNCTIONS = r"""
install_wheel() {
    wheel=$(ls -t ${1%/}/*.whl | head -n 1)
    [ -n "$wheel" ] || { echo "there is no wheel in $1" >&2; exit 1; }
    mkdir -p "$RCB_ARTIFACT_EXPORT_DIR" && cp "$wheel" "$RCB_ARTIFACT_EXPORT_DIR/" || exit
    pip uninstall --yes "$wheel" || true
    pip install "$wheel" && return
    echo 'if pip lacks a requirement, add pip("NAME") to `wheels` in the recipe' >&2
    exit 1
}
delete_from_source() { (cd /src && rm -rf -- "$@") || exit; }
reset_source() { git -C /src reset --quiet --hard && git -C /src clean --quiet -xfd || exit; }
"""

# A source comes without its history. This is enough for `git describe`, `archive` and `reset`.
_COMMIT = """
export GIT_AUTHOR_DATE="@$SOURCE_DATE_EPOCH +0000" GIT_COMMITTER_DATE="@$SOURCE_DATE_EPOCH +0000"
git() { command git -c user.name=rdrv -c user.email=rdrv@localhost -c init.defaultBranch=main -c gc.auto=0 -c maintenance.auto=false "$@"; }
rm -rf /src/.git
git init --quiet /src
git -C /src add --all --force
git -C /src commit --quiet --allow-empty --message source
"""

def build_phases(app, variables):
    """In RockBuilder's order, with the build and the install that `cmake_config` brings."""
    for name in app.phases:
        if name not in _GIVEN:
            fail("{} has no phase `{}`: the phases are {}".format(app.name, name, ", ".join(_GIVEN)))
    build_folder = variables["RCB_APP_BUILD_DIR"]
    arguments = " ".join([line.strip() for line in app.phases.get("cmake_config", "").strip().splitlines()])
    phases = {"prepare": _prepare(app, variables)}
    for name in _GIVEN:
        if arguments and name in ["build", "install"]:
            phases["cmake_" + name] = _phase(variables, build_folder, "cmake --{} .".format(name))
        if arguments and name == "cmake_config":
            phases[name] = _phase(variables, build_folder, expand_script(variables, "cmake -GNinja " + arguments))
        elif app.phases.get(name):
            phases[name] = _command(app, variables, name)
    return phases

def hipify_script(app, variables):
    """`init` comes first here too, since it may install what hipifying needs."""
    parts = [_prepare(app, variables)]
    if app.phases.get("init"):
        parts.append(_command(app, variables, "init"))

    # RockBuilder leaves the variables of this one command to the shell.
    parts.append(_phase(variables, expand(variables, app.folder), app.hipify))
    return "".join(["sh -euc {}\n".format(quoted(part)) for part in parts]) + "rm -rf /src/.git\n"

def _prepare(app, variables):
    link = quoted(variables["RCB_SRC_DIR"] + "/" + app.name)
    script = 'mkdir -p "$RCB_APP_BUILD_DIR" "$RCB_SRC_DIR"\nln -sfn /src {}\n'.format(link)
    if app.needs_git:
        script += _COMMIT
        if find_all(r"^v?[0-9]+\.", app.version):
            script += "git -C /src tag --annotate --message release {}\n".format(quoted(app.version))
    return script

def _command(app, variables, name):
    return _phase(variables, expand(variables, app.folder), expand_script(variables, app.phases[name]))

def _phase(variables, folder, script):
    # RockBuilder goes on after a line that fails, which here would cache a half-built application.
    return bounded_make(_FUNCTIONS + exports_of(variables) + "cd {}\nset +u\n{}\n".format(quoted(folder), script.strip()))
