"""The settings of the JAX recipes, checked."""

def jax_settings():
    """`ref` is what to build, and empty if the wheels are AMD's."""
    return once(_settings)

def _settings():
    # 0.10 is the last series that runs on Python 3.11.
    version = setting("jax_version", "0.10.2")
    if not find_all(r"^\d+\.\d+\.\d+$", version):
        fail("jax_version is a release, such as 0.10.2, not `{}`".format(version))
    if [int(part) for part in version.split(".")] < [0, 10]:
        fail("JAX {} needs a jaxlib of AMD's, which this recipe does not build: use 0.10.0 or later".format(version))

    pythons = setting("jax_pythons", ["3.11", "3.12", "3.13", "3.14"])
    if not pythons or not all([find_all(r"^3\.\d+$", str(it)) == [it] for it in pythons]):
        fail("jax_pythons is a list of versions, such as 3.12,3.13, not `{}`".format(",".join(map(str, pythons))))

    ref = setting("jax_ref", "") or ("rocm-jaxlib-v" + version if setting("jax_from_source", False) else "")
    extra_downloads = setting("jax_extra_downloads", [])
    if extra_downloads and not ref:
        fail("jax_extra_downloads is for a build from source: add --set jax_from_source=true")
    return struct(
        version = version,
        pythons = sorted({it: True for it in pythons}),
        ref = ref,
        extra_downloads = sorted(extra_downloads),
    )
