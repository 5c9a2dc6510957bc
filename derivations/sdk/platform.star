"""What an SDK takes from a track's OS. `debian.star` and `ubuntu.star` each give a *platform*:

- `python` and `path`: its Python's version, and a `PATH` that finds it;
- `tools(name, packages)`: trees for a `base`, with build tools and no ROCm;
- `bare(name, packages)`: the layers of an image, with Python and no ROCm;
- `own_sdk(arch, name, packages)`: the `base` and the `runtime` with the track's own ROCm.
"""

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
