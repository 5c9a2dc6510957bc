"""A HIP library, a wheel that uses it, and an image of both."""

load("apps.star", "app_image", "cmake_project", "python_wheel")
load("sdk.star", "sdk")

def library(arch):
    options = {"NOTE": setting("note", "")}
    return cmake_project("library", arch, local("library"), options, packages = setting("packages", []))

def wheel(arch):
    return python_wheel("wheel", arch, local("wheel"), uses = [library(arch)], flags = {"CC": "cc"})

def app(arch):
    return app_image(
        "app",
        arch,
        apps = [library(arch)],
        wheels = [wheel(arch)],
        requirements = setting("requirements", ["packaging"]),
        components = {"libscale": "gpu"},
    )

SCALE_TARGETS = {
    "library": library,
    "wheel": wheel,
    "cmake-wheel": lambda arch: python_wheel("cmake-wheel", arch, local("."), ["scikit-build-core"], folder = "library"),
    "app": app,
    "programs": lambda arch: app_image("programs", arch, apps = [library(arch)]),
    "sdk-files": lambda arch: select(stack(sdk(arch).runtime), under = "opt/rocm"),
}
