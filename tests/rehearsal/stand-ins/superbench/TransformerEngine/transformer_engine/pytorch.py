import ctypes
from pathlib import Path

import einops  # noqa: F401
import torch  # noqa: F401

ctypes.CDLL(Path(__file__).with_name("libtransformer_engine.so"))
