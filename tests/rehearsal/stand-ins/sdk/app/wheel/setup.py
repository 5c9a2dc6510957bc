from setuptools import Extension, setup

setup(
    name="scale",
    version="1.0",
    install_requires=["packaging"],
    ext_modules=[Extension("scale", ["module.c"], libraries=["scale"])],
)
