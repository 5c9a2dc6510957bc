"""More packages of the OS for an SDK, without a second ROCm.

Debian and Ubuntu have a ROCm of their own, and apt would take it to meet any dependency. Two HIP
runtimes in one process break each other.
"""

load("../apt.star", "install")
load("../debian/rocm.star", "LINK_FILES", "from_rocm_suite")

# Each with a version above any that a package asks for, or declares broken.
_RUNTIMES = {"libamdhip64-5": "99", "libamdhip64-6": "6.99", "libamdhip64-7": "99", "libhsa-runtime64-1": "99"}

# Source packages of Debian's ROCm team whose versions do not follow the ROCm that they work with.
_UNVERSIONED = ["amdsmi", "esmi", "half", "pkg-rocm-tools", "rocm", "rocm-cmake", "rocm-docs-core", "rocminfo", "rpp"]

# MPI needs UCX, whose ROCm plug-in is linked against the OS's own HIP. The plug-in is left out, and an
# empty package stands in for the runtime that it would bring.
_LEAVE_OUT = """
if ls /in/debs | grep -q '^libucx0_'; then
    echo 'path-exclude=/usr/lib/*/ucx/*_rocm.so*' > /etc/dpkg/dpkg.cfg.d/no-ucx-rocm
    mkdir -p stand-in/DEBIAN
    cat > stand-in/DEBIAN/control <<END
Package: rdrv-no-old-hip
Version: 1
Architecture: amd64
Maintainer: rdrv
Provides: {provides}
Conflicts: {names}
Description: keeps a second HIP runtime out of the image
END
    dpkg-deb --build --root-owner-group stand-in
    dpkg --install stand-in.deb
fi
"""

# Ubuntu moves Debian's maintainer to `Original-Maintainer`.
_CHECK = r"""
find /in/debs -name '*.deb' | sort | xargs --no-run-if-empty --max-args 1 dpkg-deb --show --showformat \
    '${Package}\t${source:Package}\t${source:Upstream-Version}\t${Maintainer} ${Original-Maintainer}\t${Depends}\n' > /tmp/packages
awk -F '\t' '
    $4 ~ /Debian ROCm/ && $2 !~ ENVIRON["ANY_VERSION"] && $3 !~ ENVIRON["OWN_VERSION"] { print $1 " is of ROCm " $3; next }
    $1 != "libucx0" && match(" " $5 " ", " (" ENVIRON["OTHER_RUNTIMES"] ")[ ,]") {
        print $1 " needs" substr(" " $5, RSTART, RLENGTH - 1)
    }' /tmp/packages > /tmp/foreign
if [ -s /tmp/foreign ]; then
    cat /tmp/foreign >&2
    echo "$ADVICE" >&2
    exit 1
fi
"""

def without_hip(runtimes):
    """Arguments for `install` that keep the packages `runtimes` out, and UCX working."""
    provides = ["{} (= {})".format(name, _RUNTIMES[name]) for name in runtimes]
    return {
        "provided": {name: _RUNTIMES[name] for name in runtimes},
        "before": {"leave-out-old-hip": _LEAVE_OUT.format(provides = ", ".join(provides), names = ", ".join(runtimes))},
    }

def _other_runtimes(version):
    """The packages of every HIP runtime but that of ROCm `version`."""
    return [name for name in _RUNTIMES if name.startswith("libamdhip64-") and name != "libamdhip64-" + version.split(".")[0]]

def added(name, system, packages):
    """The layer that adds `packages` to `system`, as a list of one tree or none. None may be ROCm's."""
    advice = "ROCm comes from the SDK in /opt/rocm, and the OS's own cannot be mixed with it"
    return _added(name, system, packages, _RUNTIMES.keys(), "^$", advice)

def added_to_rocm(name, system, packages, version, is_mixed, **more):
    """As `added`, for a system with the OS's packages of ROCm `version`, of which it may take more.

    `is_mixed` says that those packages have several versions. Other arguments go to `install`.
    """
    own = "." if is_mixed else "^{}([^0-9]|$)".format(version.replace(".", "[.]"))
    advice = "the track's ROCm {} lacks this, and another ROCm cannot be mixed with it".format(version)
    return _added(name, system, packages, _other_runtimes(version), own, advice, **more)

def added_to_base(name, base, packages):
    """As `added`, for the trees that are the base of one of the track's own steps, or one of its images."""
    if not packages:
        return []
    system = struct(packages = installed_packages(base), root = stack(base))
    if setting("amd_stream", ""):
        return added(name, system, packages)
    version, is_mixed = setting("rocm_version"), setting("rocm_is_mixed", False)
    link = "[ -e /opt/rocm/lib ] || exit 0" + LINK_FILES
    return added_to_rocm(name, system, packages, version, is_mixed, prefer = from_rocm_suite(), after = {"link": link})

def _added(name, system, packages, runtimes, own_version, advice, **more):
    if not packages:
        return []
    advice += ": take out of `packages` what asks for it"
    for package in packages:
        if find_all("^[^=/:]*", package)[0] in runtimes:
            fail("{} is of another ROCm; {}".format(package, advice))
    arguments = without_hip(runtimes)
    arguments["before"] = {"check-rocm": _CHECK} | arguments["before"]
    flags = {
        "ADVICE": advice,
        "ANY_VERSION": "^({})$".format("|".join(_UNVERSIONED)),
        "OTHER_RUNTIMES": "|".join(runtimes),
        "OWN_VERSION": own_version,
    }
    return [install(name = name, on = system, packages = packages, flags = flags, **(arguments | more)).layer]
