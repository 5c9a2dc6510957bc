"""What compiling one of ROCm's libraries takes, and no more."""

load("../apt.star", "install")
load("../ccache.star", "with_ccache")
load("base.star", "base")

# Where Debian's own packages of these libraries put their files.
CMAKE_OPTIONS = {
    "CMAKE_CXX_COMPILER": "hipcc",
    "CMAKE_INSTALL_LIBDIR": "lib/x86_64-linux-gnu",
    "ROCM_PATH": "/usr",
}

def toolchain():
    return with_ccache("ccache", uncached_toolchain())

def uncached_toolchain():
    return install(
        name = "toolchain",
        on = base(),
        packages = ["cmake", "git", "hipcc", "libdrm-dev", "libroctx-dev", "ninja-build", "rocm-cmake"],
    )
