import ctypes
import importlib
import pathlib

ctypes.CDLL(pathlib.Path(__file__).with_name("xla_rocm_plugin.so"))

rocm_plugin_extension = None
for package in ["jax_rocm7_plugin"]:
    try:
        rocm_plugin_extension = importlib.import_module(f"{package}._linalg")
    except ImportError:
        continue


def initialize():
    pass
