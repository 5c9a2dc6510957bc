"""Making the libraries in /opt/rocm known to the loader."""

load("../amd/toolchain.star", "REGISTER_LIBRARIES")

# The loader's second cache holds inode numbers, which differ from run to run.
_REGISTER = REGISTER_LIBRARIES + " && rm -f /var/cache/ldconfig/aux-cache"

def registered(name, below, before = {}, after = {}):
    """A layer for the trees `below`. `before` and `after` are more phases."""
    return derivation(name = name, base = below, capture = "/", run = before | {"register": _REGISTER} | after)
