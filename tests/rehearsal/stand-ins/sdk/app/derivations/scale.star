"""A HIP library, a wheel that uses it, and an image of both."""

load("apps.star", "app_image", "cmake_project", "python_wheel")
load("sdk.star", "sdk")

def library(arch):
    options = {"NOTE": setting("note", "")}
    return cmake_project("library", arch, local("library"), options, packages = setting("packages", []))

def wheel(arch):
    return python_wheel("wheel", arch, local("wheel"), uses = [library(arch)], flags = {"CC": "cc"})

def cmake_wheel(arch):
    flags = {"CMAKE_ARGS": "-DNOTE=mine"}
    return python_wheel("cmake-wheel", arch, local("."), ["scikit-build-core"], folder = "library", flags = flags)

def app(arch):
    return app_image(
        "app",
        arch,
        apps = [library(arch)],
        wheels = [wheel(arch)],
        requirements = setting("requirements", ["packaging"]),
        components = {"libscale": "gpu"},
    )

_OWN_FLAGS = {
    "CMAKE_ARGS": "-DMINE=ON",
    "CMAKE_PREFIX_PATH": "/in/mine",
    "LIBRARY_PATH": "/in/mine/lib",
    "PATH": "/in/mine/bin",
}

SCALE_TARGETS = {
    "library": library,
    "wheel": wheel,
    "cmake-wheel": cmake_wheel,
    "wheel-with-flags": lambda arch: python_wheel("variables", arch, local("variables"), flags = _OWN_FLAGS),
    "public-wheel": lambda arch: python_wheel("variables", arch, local("variables"), public = True),
    "app": app,
    "system": lambda arch: app_image("system", arch, packages = setting("packages", [])),
    "programs": lambda arch: app_image("programs", arch, apps = [library(arch)]),
    "sdk-files": lambda arch: select(stack(sdk(arch).runtime), under = "opt/rocm"),
}
