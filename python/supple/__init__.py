"""Compile a PyTorch or ONNX model once, and run it at any shape."""

import importlib
from types import ModuleType

from supple import _core
from supple._accelerate import accelerate
from supple._api import Stats, compile, load, stats
from supple._module import Module
from supple._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from supple.errors import CompileError, Error, InputError

__version__: str = _core.version
__all__ = [
    "CompileError",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "Module",
    "RunOptions",
    "SessionOptions",
    "Stats",
    "accelerate",
    "compile",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
    "stats",
]


def __getattr__(name: str) -> ModuleType:
    """`onnx_backend` imports onnx, and so waits until it is asked for."""
    if name != "onnx_backend":
        raise AttributeError(f"module 'supple' has no attribute '{name}'")
    return importlib.import_module("supple.onnx_backend")
