"""The ROCm base with Python, uv and the libraries that the image's wheels load."""

load("amd/python.star", "python")
load("apt.star", "install")
load("rocm_base.star", "rocm_base")

# Images that build on ours count on these, headers included.
_PACKAGES = [
    "ca-certificates",
    "libatomic1",
    "libflac-dev",
    "libfreetype-dev",
    "libgomp1",
    "libjpeg-turbo-progs",
    "libopenblas0",
    "libopus-dev",
    "libpng-dev",
    "libprotobuf-dev",
    "libsndfile1",
    "libtiff-dev",
    "libvorbis-dev",
    "libwebp-dev",
]

# Under `rdrv run` there is one user, so apt cannot change to another.
_ONE_USER = """echo 'APT::Sandbox::User "root";' > /etc/apt/apt.conf.d/50one-user"""

def python_base():
    """`layers` are those that it adds to the ROCm base."""
    return once(_python_base)

def _python_base():
    libraries = install(name = "python-base", on = rocm_base(), packages = _PACKAGES, after = {"apt": _ONE_USER})
    return struct(root = stack(libraries.root, python()), layers = [libraries.layer, python()])

def python_base_image():
    """An image with ROCm and Python."""
    return image(
        name = "python-base",
        layers = rocm_base().layers + python_base().layers,
        env = rocm_base().env,
        cmd = ["/bin/bash"],
    )
