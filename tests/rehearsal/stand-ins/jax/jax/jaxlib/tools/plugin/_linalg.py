import ctypes
import pathlib

ctypes.CDLL(pathlib.Path(__file__).with_name("kernels.so"))


def registrations():
    return {}
