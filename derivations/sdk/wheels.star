"""`sdk=wheels`: AMD's `rocm-sdk-*` wheels, put back together as one install."""

load("../amd/indexes.star", "index_of")
load("../amd/versions.star", "line_of")

_HOST_WHEELS = ["rocm-sdk-core", "rocm-sdk-devel", "rocm-sdk-libraries"]

def wheels_rocm(platform, arch):
    stream = setting("amd_stream", "")
    wanted = setting("sdk_version", "") or (setting("rocm_version", "") if stream == "release" else "")
    if wanted and not find_all(r"^\d+(?:\.\d+){0,2}$|^\d+\.\d+\.\d+(?:a|rc|\.dev|\.post)\d+(?:\+\w+)?$", wanted):
        fail("sdk_version is such as 10.0, 10.0.1 or 10.1.0a20260823, not `{}`".format(wanted))
    index = setting("sdk_index", "") or index_of(_stream_of(wanted, stream), line_of(wanted) if "." in wanted else "")
    devices = ["rocm-sdk-device-" + it for it in arch.split(";")]
    arches = arch.replace(";", "+")
    version = choose("sdk-wheels." + arches, _newest_whole, index, platform.python, wanted, _HOST_WHEELS + devices)
    host = wheels(
        name = "sdk-wheels",
        requirements = _HOST_WHEELS,
        python = platform.python,
        indexes = {"rocm*": index},
        overrides = {"rocm-sdk-*": "==" + version},
    )
    kernels = wheels(name = "sdk-kernels-" + arches, requirements = devices, on = host)
    return stack(_merged("sdk-wheels", platform, host, None), _merged("sdk-kernels", platform, kernels, arch))

def _merged(name, platform, locked, arch):
    return derivation(
        name = name,
        base = platform.tools(None, []),
        inputs = {"merge": local("derivations/sdk/merge_wheels.py"), "wheels": locked},
        arch = arch,
        flags = {"PATH": platform.path},
        run = "python3 /in/merge/merge_wheels.py /in/wheels /out/opt/rocm",
    )

def _stream_of(version, track_stream):
    if ".dev" in version:
        return "dev"
    return "nightly" if "a" in version or (not version and track_stream == "nightly") else "stable"

def _newest_whole(index, python, wanted, names):
    """A build's uploads take hours, and may fail, so the newest of one wheel may lack another."""
    listed = {name: wheel_versions(name, python, index = index) for name in names}
    fitting = {name: [it for it in versions if _fits(it, wanted)] for name, versions in listed.items()}
    whole = [it for it in fitting[names[0]] if all([it in versions for versions in fitting.values()])]
    if not whole:
        found = ["{} {}".format(name, ", ".join(versions[-3:]) or "is absent") for name, versions in listed.items()]
        fail("{} has no whole SDK{}: set sdk_version or sdk_index. The newest there:\n  {}".format(
            index,
            " of version " + wanted if wanted else "",
            "\n  ".join(found),
        ))
    return whole[-1]

def _fits(version, wanted):
    return not wanted or version == wanted or version.startswith(wanted + ".")
