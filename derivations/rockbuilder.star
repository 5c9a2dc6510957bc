"""Building applications as RockBuilder does: what the recipes of `rdrv import rockbuilder` call.

RockBuilder installs each application into the SDK and into one Python environment, where the next
finds it. Here each is a layer on those before it.
"""

load("ccache.star", "compilers")
load("helpers.star", "transformed")
load("rockbuilder/phases.star", "build_phases", "hipify_script")
load("rockbuilder/pip.star", "locked_wheels", _pip = "pip")
load("rockbuilder/variables.star", "VENV", "expand", "flags_of", "rocm_variables", "variables_of", "venv_variables")
load("sdk.star", "sdk")

pip = _pip

_MAKE_VENV = """
python3 -m venv "$VIRTUAL_ENV"
[ ! -d /in/tools ] || pip install --no-index --no-deps /in/tools/*
"""

def patch_dir(version):
    """The folder that holds a version's patches: `release_2.7` for `release/2.7-rc1`."""
    return version.replace("/", "_").split("-")[0]

def app(
        name,
        repository = None,
        version = "",
        files = None,
        patches = {},
        hipify = "",
        hipified_patches = {},
        needs_git = False,
        uses_sdk = True,
        packages = [],
        inputs = {},
        wheels = [],
        provides = [],
        env = [],
        folder = "$RCB_APP_SRC_DIR",
        phases = {},
        memory_per_job = None,
        unresolved = [],
        public = False,
        compiler_cache = True):
    """An application. docs/rockbuilder.md explains the arguments."""
    return struct(
        name = name,
        repository = repository,
        version = version,
        files = files,
        patches = patches,
        hipify = hipify,
        hipified_patches = hipified_patches,
        needs_git = needs_git,
        uses_sdk = uses_sdk,
        packages = packages,
        inputs = inputs,
        wheels = wheels,
        provides = provides,
        env = env,
        folder = folder,
        phases = phases,
        memory_per_job = memory_per_job,
        compiler_cache = compiler_cache,
        unresolved = unresolved,
        public = public,
    )

def copied_files(path, patch_dir):
    """What is laid over an application's source: `common` of the folder `path`, then `patch_dir`."""
    return struct(path = path, folders = ["common", patch_dir])

def built(apps, app, arch):
    """What `app` installs and its wheels, built after those that precede it in `apps`."""
    return _layers(apps[:apps.index(app) + 1], arch)[-1]

def installed(apps, arch):
    """What all of `apps` install, and their wheels."""
    return stack(_layers(apps, arch))

def environment(name, apps, arch, public = False):
    """An image of the SDK and the Python environment, with all of `apps` installed."""
    kit = _sdk_for(apps, arch)
    variables = rocm_variables(venv_variables(kit.flags))
    return image(name = name, arch = arch, layers = kit.base + [_venv(kit)] + _layers(apps, arch), env = variables, public = public)

def _sdk_for(apps, arch):
    asking = [app for app in apps if app.packages]
    packages = {package: None for app in asking for package in app.packages}
    return sdk(arch, packages.keys(), asking[-1].name if asking else "sdk")

def _tools(kit):
    # RockBuilder's own environment has these, and so applications do not ask for them.
    tools = setting("rockbuilder_tools", ["build", "setuptools>=80.9,<82", "wheel"])
    return {"tools": wheels(name = "rockbuilder-tools", python = kit.python, requirements = tools)} if tools else {}

def _venv(kit):
    flags = venv_variables({"PATH": kit.flags["PATH"]}) | {"PYTHONDONTWRITEBYTECODE": "1"}
    return derivation(name = "rockbuilder-venv", base = kit.base, inputs = _tools(kit), flags = flags, capture = VENV, run = _MAKE_VENV)

def _layers(apps, arch):
    layers = []
    for count in range(len(apps)):
        layers.append(_layer(apps[count], apps[:count], layers, arch))
    return layers

def _layer(app, earlier, their_layers, arch):
    for problem in app.unresolved:
        print("warning: {} is not hermetic: {}".format(app.name, problem))
    kit = _sdk_for(earlier + [app], arch)
    variables = variables_of(app, kit.flags, arch)
    code = git(app.repository, app.version or "HEAD") if app.repository else None
    wheel_sets = _tools(kit) | locked_wheels(
        app,
        python = kit.python,
        provided = [name for it in earlier for name in it.provides],
        read_file = partial(_read, app, code),
        expand = partial(expand, variables),
    )
    step = {
        "arch": arch,
        "base": kit.base + [_venv(kit)] + their_layers,
        "flags": flags_of(variables) | {
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_FIND_LINKS": " ".join(["/in/" + name for name in wheel_sets]),
            "PIP_NO_INDEX": "1",
            # Bytecode of whatever a build happens to import would end up in its layer.
            "PYTHONDONTWRITEBYTECODE": "1",
        },
        "inputs": wheel_sets | app.inputs,
    }
    src = stack([code] + _copied(app.files)) if app.files else code
    patches = app.patches
    if app.hipify:
        src = transformed(name = app.name + "-hipify", src = src, patches = patches, run = hipify_script(app, variables), **step)
        patches = {}
    return derivation(
        name = app.name,
        src = src,
        patches = patches | {folder: patches.get(folder, []) + later for folder, later in app.hipified_patches.items()},
        run = build_phases(app, variables),
        capture = "/",
        # An earlier application may have installed a compiler.
        compiler_cache = app.compiler_cache and stack(kit.base, [compilers(their_layers)] if their_layers else []),
        memory_per_job = app.memory_per_job,
        # RockBuilder too goes on with the phase that was interrupted.
        resumable = True,
        public = app.public,
        **step
    )

def _copied(files):
    return [select(local(files.path), under = folder, optional = True) for folder in files.folders]

def _read(app, code, path):
    """A file of the source before its patches, or `None`."""
    for folder in reversed(app.files.folders) if app.files else []:
        text = read(local(app.files.path), folder + "/" + path)
        if text != None:
            return text
    return read(code, path) if code else None
