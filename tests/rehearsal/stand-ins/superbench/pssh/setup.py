from setuptools import setup

setup(name="pssh", version="2.3.4", py_modules=["psshlib"])
