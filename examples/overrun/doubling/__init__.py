"""Doubles a float32 vector on the GPU."""

from ctypes import CDLL, c_void_p
from pathlib import Path

import torch

_library = CDLL(str(Path(__file__).with_name("_C.so")))


def double(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    source, target = c_void_p(x.data_ptr()), c_void_p(y.data_ptr())
    stream = c_void_p(torch.cuda.current_stream().cuda_stream)
    if error := _library.launch_double(source, target, len(x), stream):
        raise RuntimeError(f"The kernel did not start: CUDA error {error}.")
    return y
