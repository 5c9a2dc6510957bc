"""AMD's wheels. They bring no ROCm, so they must have been built for the base's."""

load("../amd/indexes.star", "index_of")
load("../amd/pins.star", "pins")
load("../amd/python.star", "PYTHON_VERSION")
load("../amd/versions.star", "line_of", "numbers", "parse_wheel_version")
load("../rocm_base.star", "rocm_base")
load("settings.star", "jax_settings")

def published_wheels():
    settings = jax_settings()
    pythons = sorted({it: True for it in settings.pythons + [PYTHON_VERSION]})
    version = choose("jax", _version, settings.version, pythons, pins().rocm, rocm_base().day or "")
    major = numbers(parse_wheel_version(version).rocm)[0]

    def locked(kind, python, **more):
        requirements = ["{}=={}".format(_name(major, kind), version)]
        return wheels(name = "jax-{}-{}".format(kind, python), requirements = requirements, python = python, **more)

    def pjrt(python):
        return locked("pjrt", python, index = _index(pins().rocm))

    # A set leaves out the files of the one that it is on, so only one set fetches PJRT.
    return struct(
        pjrt = pjrt(PYTHON_VERSION),
        plugin = lambda python: locked("plugin", python, on = pjrt(python)),
        rocm_major = major,
    )

def _name(major, kind):
    return "jax-rocm{}-{}".format(major, kind)

def _index(rocm):
    return index_of("stable" if rocm else "nightly", line_of(rocm))

def _version(release, pythons, rocm, day):
    """The best build that has every wheel. `rocm` is empty on `nightly`; `day` may be, on either track."""
    index = _index(rocm)
    line = line_of(rocm) or _nightly_line(index, day)
    major = numbers(line)[0]
    builds = [
        it
        for it in map(parse_wheel_version, wheel_versions(_name(major, "pjrt"), PYTHON_VERSION, index = index))
        if it and it.is_final and it.release == numbers(release) and line_of(it.rocm) == line
        if (not it.stage if rocm else _is_nightly_until(it.sdk, day))
    ]
    if not builds:
        _refuse("{} has no JAX {} for ROCm {}".format(index, release, line), "jax_version")

    builds = sorted(builds, key = lambda it: [it.sdk == rocm, it.rank], reverse = True)
    plugins = {python: wheel_versions(_name(major, "plugin"), python, index = index) for python in pythons}
    for build in builds:
        if all([build.text in versions for versions in plugins.values()]):
            return build.text
    lacking = ", ".join([python for python in pythons if builds[0].text not in plugins[python]])
    return _refuse("{} has no plugin of JAX {} for Python {}".format(index, builds[0].text, lacking), "jax_pythons")

def _nightly_line(index, day):
    """The feed's folders are named by day alone, so the SDK's wheels must tell which ROCm that was."""
    builds = [it for it in wheel_versions("rocm-sdk-core", PYTHON_VERSION, index = index) if _is_nightly_until(it, day)]
    if not builds:
        _refuse("{} has no build of ROCm as old as the base's".format(index), "nightly_build")
    return line_of(builds[-1])

def _is_nightly_until(sdk, day):
    """A library of ROCm may lack what a later build of JAX calls."""
    return any([not day or it <= day for it in find_all(r"a(\d{8})$", sdk)])

def _refuse(problem, setting_name):
    fail("{}: change {}, or build JAX with --set jax_from_source=true".format(problem, setting_name))
