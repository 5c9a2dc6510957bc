"""Your own HIP applications: a CMake project, a Python wheel, and an image of them."""

load("amd/toolchain.star", "BUILD_VENV")
load("ccache.star", "compilers", "with_ccache_links")
load("helpers.star", "SYSTEM_PATH", "cmake")
load("sdk.star", "sdk")
load("sdk/packages.star", "added_to_base")
load("sdk/venv.star", "environment")

_IMAGE_VENV = "/opt/venv"

# Every image has HIP, which its check requires. Python and other loaders open it by names that are worked out at run time.
_HIP = "{opt/rocm*,usr}/**/libamdhip64.so*"

# Variables that list folders. A value of the user's goes in front of ours, and does not replace it.
_SEARCH_PATHS = ["CMAKE_PREFIX_PATH", "LIBRARY_PATH", "PATH"]

_CHECK_INSTALLED = """
if [ -z "$(find {} ! -type d -print -quit)" ]; then
    echo "the project installed nothing: its CMakeLists.txt needs a line such as install(TARGETS my-program)" >&2
    exit 1
fi
"""

# setuptools takes its build folder from this file; scikit-build-core and meson-python from `build-dir`.
# Under `--source` the folder is kept, and setuptools would pack its copies of files that have since gone.
_PLACE_BUILD_FOLDER = r"""
printf '[build]\nbuild_base = /tmp/build/setuptools\n' > "$DIST_EXTRA_CONFIG"
[ ! -e /tmp/build/setuptools ] || find /tmp/build/setuptools -path '/tmp/build/setuptools/lib*' -type f ! -name '*.so' -delete
"""

_BUILD_WHEEL = """
rm -rf /tmp/dist
python3 -m build --wheel --no-isolation --outdir /tmp/dist {} -- {}
"""

# CTest runs the programs where they were built, and they may read files of the source.
_KEEP_FOR_CTEST = """
cp -a /src /tmp/build /out
find /out/build -path '*/CMakeFiles/*.o' -delete
"""

_CTEST = """
ldconfig
cp -a /in/built/src/. /src
cp -a /in/built/build /tmp
cd /tmp/build
ctest --output-on-failure --no-tests=error
"""

# With the usual import mode, the package in the source would hide the installed one.
_PYTEST = """
cd {}
pytest --import-mode=importlib -p no:cacheprovider
"""

_CHECK_LIBRARIES = r"""
cd /in/apps
find . -type f \( -perm -u+x -o -name '*.so*' \) -printf '/%P\n' | sort | while IFS= read -r file; do
    ldd "$file" 2> /dev/null | sed -n 's/^\s*\(.*\) => not found$/\1/p' | sort -u |
        while read -r library; do echo "$file needs $library"; done
done > /tmp/missing
if [ -s /tmp/missing ]; then
    cat /tmp/missing >&2
    echo 'the image lacks these: add the project that builds each to `apps`, or its package to `packages`' >&2
    exit 1
fi
"""

_CHECK_REQUIREMENTS = """
python3 -B -m pip check --disable-pip-version-check --no-cache-dir || {
    echo 'add what is missing to the `requirements` of the image' >&2
    exit 1
}
"""

def cmake_project(name, arch, src, options = {}, uses = [], patches = [], packages = [], folder = ".", flags = {}, test = False, **more):
    """What the project in `folder` of `src` installs, under usr/local: a tree to stack on a root.

    `uses` are other such trees that it builds against. `test` is `True` or "gpu" for a check that runs
    CTest. Other arguments go to `derivation`.
    """
    kit = sdk(arch, packages, name)
    options = {key: _escaped(value) for key, value in _cmake_options(arch, options).items()}
    installed = "/out/installed" if test else "/out"
    phases = cmake(options, source = _quoted(folder), prefix = "/usr/local", destination = installed)
    flags = _merged(kit.flags, flags)
    built = _build(name, arch, src, kit, uses, patches, flags, more, {
        "configure": "ldconfig\n" + phases["configure"],
        "build": phases["build"],
        "install": phases["install"] + _CHECK_INSTALLED.format(installed),
    } | ({"keep-for-tests": _KEEP_FOR_CTEST} if test else {}))
    if not test:
        return built
    inputs = more.get("inputs", {}) | {"built": built}
    return checked(select(built, under = "installed"), _test(name, arch, test, kit, uses, flags, _CTEST, inputs = inputs))

def python_wheel(
        name,
        arch,
        src,
        requirements = ["setuptools"],
        uses = [],
        patches = [],
        packages = [],
        wheels = [],
        config_settings = {},
        folder = ".",
        flags = {},
        inputs = {},
        test = False,
        test_requirements = [],
        **more):
    """A tree with the wheel of the project in `folder` of `src`.

    `requirements` and the trees of `wheels` are installed for the build. The check of `test` runs pytest on
    the installed wheel, with `test_requirements` too. The rest is as for `cmake_project`.
    """
    kit = sdk(arch, packages, name)
    venv = environment(BUILD_VENV, name + "-build", kit.python, _listed("requirements", requirements) + ["build"], _listed("wheels", wheels))
    settings = [_quoted("-C{}={}".format(*it)) for it in ({"build-dir": "/tmp/build"} | config_settings).items()]
    for taken in [it for it in inputs if it in venv.inputs]:
        fail("python_wheel has an input called `{}` itself: give yours another name".format(taken))

    # Of two definitions of a variable CMake takes the later.
    cmake_args = ["-D{}={}".format(*it) for it in _cmake_options(arch, {}).items()]
    cmake_args += [str(flags["CMAKE_ARGS"])] if "CMAKE_ARGS" in flags else []
    flags = {"DIST_EXTRA_CONFIG": "/tmp/setuptools.cfg", "VIRTUAL_ENV": BUILD_VENV} | flags | {"CMAKE_ARGS": " ".join(cmake_args)}
    flags = _merged(_merged(kit.flags, flags), {"PATH": BUILD_VENV + "/bin"})
    flags = with_ccache_links(flags) if more.get("compiler_cache", True) else flags
    built = _build(name, arch, src, kit, uses, patches, flags, more | {"inputs": inputs | venv.inputs}, {
        "configure": "ldconfig" + venv.script + _PLACE_BUILD_FOLDER,
        "build": _BUILD_WHEEL.format(" ".join(settings), _quoted(folder)),
        "install": "cp /tmp/dist/*.whl /out",
    })
    if not test:
        return built
    needed = _listed("test_requirements", test_requirements) + ["pytest"]
    venv = environment(BUILD_VENV, name + "-test", kit.python, needed, list(wheels) + [built])
    script = "ldconfig" + venv.script + _PYTEST.format(_quoted(folder))
    return checked(built, _test(name, arch, test, kit, uses, flags, script, src = src, patches = patches, inputs = inputs | venv.inputs))

def with_packages(packages, name = "more-packages"):
    """For the `base` of `override`: a function that adds the OS's `packages` to a shipped step's base."""
    return lambda base: base + added_to_base(name, base, _listed("packages", packages))

def app_image(
        name,
        arch,
        apps = [],
        wheels = [],
        requirements = [],
        packages = [],
        env = {},
        components = {},
        base = None,
        slim = False,
        keep = [],
        **more):
    """The SDK's runtime, or the image `base`, with the trees `apps`, and with `requirements` and `wheels` in /opt/venv.

    `slim` leaves out all that these do not need to run, except the paths of `keep`. Other arguments go to `image`.
    """
    if base and slim:
        fail("an image keeps the layers of its `base` as they are, so it cannot be `slim`")
    if keep and not slim:
        fail("`keep` has no meaning without `slim = True`")
    kit = sdk(arch, [] if base else packages, name)
    apps, wheels, requirements = _listed("apps", apps), _listed("wheels", wheels), _listed("requirements", requirements)
    inputs, phases, variables = {}, {"loader": "ldconfig && rm -f /var/cache/ldconfig/aux-cache"}, _merged(kit.env, env)
    if apps:
        inputs["apps"] = stack(apps)
        phases["check-libraries"] = _CHECK_LIBRARIES
    if wheels or requirements:
        venv = environment(_IMAGE_VENV, name + "-run", kit.python, requirements, wheels, has_bytecode = True)
        inputs |= venv.inputs
        phases |= {"venv": venv.script, "check-requirements": _CHECK_REQUIREMENTS}
        variables = _merged({"VIRTUAL_ENV": _IMAGE_VENV} | variables, {"PATH": _IMAGE_VENV + "/bin"})
    added = added_to_base(name + "-packages", [base], _listed("packages", packages)) if base else []
    system = [base] + added if base else kit.runtime
    assembly = derivation(
        name = name + "-assembly",
        base = system + apps,
        inputs = inputs,
        arch = arch,
        capture = "/",
        flags = variables | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0"},
        run = phases,
        public = more.get("public", False),
    )
    layers = apps + [assembly]
    if slim:
        needed = runtime_closure(
            stack(system),
            stack(layers),
            keep = [_HIP] + _listed("keep", keep),
            command = list(more.get("entrypoint") or []) + list(more.get("cmd") or []),
            folders = list(more.get("volumes", [])) + [more.get("workdir") or "/"],
            env = variables,
        )
        layers = [thin(it, arch) for it in [needed] + layers]
    else:
        layers = (added if base else system) + layers
    has_shell = not (base or slim or more.get("entrypoint"))
    return image(
        name = name,
        arch = arch,
        base = base,
        layers = layers,
        env = _on_base(base, env, has_venv = bool(wheels or requirements)) if base else variables,
        components = {"HIP": "gpu"} | components,
        **({"cmd": ["/bin/bash"] if has_shell else [] if slim else None, "tags": [arch.replace(";", "-")]} | more)
    )

def _on_base(base, env, has_venv):
    """The variables to set on an image that has its own."""
    if not has_venv:
        return env
    path = env.get("PATH") or oci_env(base).get("PATH", SYSTEM_PATH)
    return _merged({"VIRTUAL_ENV": _IMAGE_VENV} | env | {"PATH": path}, {"PATH": _IMAGE_VENV + "/bin"})

def _build(name, arch, src, kit, uses, patches, flags, more, phases):
    uses = _listed("uses", uses)

    # What a project uses is built for the arch, and only a compiler in it may part the arches' caches.
    toolchain = stack(kit.base, [compilers(uses)] if uses else [])
    return derivation(
        name = name,
        base = kit.base + uses,
        src = src,
        patches = patches,
        arch = arch,
        flags = flags,
        run = phases,
        **({"compiler_cache": toolchain, "memory_per_job": "2G", "resumable": True} | more)
    )

def _test(name, arch, test, kit, uses, flags, script, **more):
    if test not in [True, "gpu"]:
        fail("test is True, False or \"gpu\", not {}".format(repr(test)))
    return derivation(name = name + "-test", base = kit.base + list(uses), arch = arch, flags = flags, gpu = test == "gpu", run = script, **more)

def _merged(variables, more):
    """`variables | more`, but search paths are joined, with the folders of `more` first."""
    merged = variables | more
    for name in [it for it in _SEARCH_PATHS if it in variables and it in more]:
        folders = "{}:{}".format(more[name], variables[name]).split(":")
        merged[name] = ":".join({folder: None for folder in folders if folder}.keys())
    return merged

def _cmake_options(arch, options):
    """Serves projects that use CMake's HIP language, and those that link C++ to `hip::device`."""
    usual = {
        "AMDGPU_TARGETS": arch,
        "CMAKE_CXX_COMPILER": "/opt/rocm/llvm/bin/clang++",
        "CMAKE_C_COMPILER": "/opt/rocm/llvm/bin/clang",
        "CMAKE_HIP_ARCHITECTURES": arch,
        "CMAKE_HIP_COMPILER": "/opt/rocm/llvm/bin/clang++",
        "GPU_TARGETS": arch,
    }
    for key in options:
        if not find_all(r"^\w[\w.+:-]*$", key):
            fail("`{}` is not the name of a CMake variable: write options = {{\"NAME\": \"value\"}}, with no -D".format(key))
    return usual | {key: _cmake_value(value) for key, value in options.items()}

def _cmake_value(value):
    if type(value) == "bool":
        return "ON" if value else "OFF"
    return ";".join([str(it) for it in value]) if type(value) == "list" else str(value)

def _listed(name, value):
    if type(value) not in ["list", "tuple"]:
        fail("{} is a list: put brackets around {}".format(name, repr(value)))
    return list(value)

def _escaped(text):
    """For use between the shell's double quotes."""
    for special in ["\\", "\"", "$", "`"]:
        text = text.replace(special, "\\" + special)
    return text

def _quoted(text):
    return "\"{}\"".format(_escaped(text))
