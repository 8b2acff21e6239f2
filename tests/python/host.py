"""What this machine can run, and memory that catches a kernel out of bounds."""

import ctypes
import mmap
import platform
from pathlib import Path

import torch


def _targets():
    if platform.machine() != "x86_64":
        return ["neon"]
    flags = Path("/proc/cpuinfo").read_text().split()
    return ["avx512", "avx2"] if "avx512vl" in flags else ["avx2"]


TARGETS = _targets()
"""The best comes first."""


def fenced(tensor):
    """A copy that, at random, starts or ends at a page which cannot be touched."""
    if tensor.numel() == 0:
        return tensor.clone()
    page = mmap.PAGESIZE
    room = -(-tensor.nbytes // page) * page
    memory = torch.frombuffer(mmap.mmap(-1, page + room + page), dtype=torch.uint8)
    for offset in (0, page + room):
        fence = ctypes.c_void_p(memory.data_ptr() + offset)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
    start = page + (room - tensor.nbytes) * int(torch.randint(2, ()))
    return memory[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor)
