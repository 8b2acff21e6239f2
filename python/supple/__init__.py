"""Compile a PyTorch or ONNX model once, and run it at any shape."""

from supple import _core
from supple._accelerate import accelerate
from supple._api import Stats, compile, load, stats
from supple._module import Module
from supple.errors import CompileError, Error, InputError

__version__: str = _core.version
__all__ = [
    "CompileError",
    "Error",
    "InputError",
    "Module",
    "Stats",
    "accelerate",
    "compile",
    "load",
    "stats",
]
