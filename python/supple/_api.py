"""The functions at the top of the package. PyTorch is imported only for a PyTorch model."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from supple import _core, _fallbacks
from supple._module import Module, Source
from supple._onnx import OnnxSource
from supple.errors import CompileError, Error

_NOT_MODELS = {
    ".supple": "it is compiled already, so open it with supple.load",
    **dict.fromkeys([".pt", ".pth"], "load it with PyTorch, and give the module"),
}


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    target: str | None = None,
) -> Module:
    """Compiles a model into native code that runs every input shape.

    Args:
        model: A `torch.nn.Module` or a function, an exported program, an `onnx.ModelProto`, or
            the path of an `.onnx`, `.mlir` or `.pt2` file. Its weights are copied.
        example_inputs: For a module or a function, a tuple of arguments or a mapping of keyword
            arguments. Without them, the first call is the example.
        dynamic_shapes: Which dimensions vary, in the form that `torch.export` takes. By default,
            every one that can.
        threads: The most threads that a call uses. By default, one for each core.
        target: "cpu" for the best that this machine runs, "avx512", "avx2", "neon" or "cuda". By
            default "cuda" if the example is on a GPU, and otherwise "cpu".

    Raises:
        CompileError: The model, or its file, is refused.
    """
    source = _source_of(model, dynamic_shapes)
    module = module_of(source, threads, target)
    if module._conventions:
        return module
    if isinstance(example_inputs, Mapping):
        module._compile_variant((), dict(example_inputs))
    elif isinstance(example_inputs, (tuple, list)):
        module._compile_variant(tuple(example_inputs), {})
    elif example_inputs is not None:
        module._compile_variant((example_inputs,), {})
    return module


def module_of(source: Source, threads: int | None, target: str | None) -> Module:
    """It is compiled at once if the source needs no example."""
    module = Module(_core.Module(_thread_count(threads), str(target or ""), None), source)
    if source.own_example is not None:
        module._compile_variant(*source.own_example)
    return module


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Module:
    """Opens a saved module. It is native code, so trust it as you would a shared library."""
    return Module(_core.Module(_thread_count(threads), "", Path(path)), None)


@dataclass(frozen=True)
class Stats:
    """Counts for this process."""

    compilations: int
    """One for each variant compiled."""
    fallbacks: int = 0
    """Runs in PyTorch, under `torch.compile` or `accelerate`. `supple.compile` has none."""
    flushes: int = 0
    """Runs of lazily recorded work, of which `supple.compile` has none."""


def stats() -> Stats:
    """What Supple has done in this process so far."""
    return Stats(compilations=_core.compilation_count(), fallbacks=_fallbacks.count())


def _thread_count(threads: Any) -> int | None:
    if threads is not None and not (
        isinstance(threads, Integral) and 1 <= int(threads) <= _core.max_threads
    ):
        raise Error(f"threads must be from 1 to {_core.max_threads}, but is {threads!r}")
    return None if threads is None else int(threads)


def _is_instance(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _source_of(model: Any, dynamic_shapes: Any) -> Source:
    is_path = isinstance(model, (str, os.PathLike))
    is_program = _is_instance(model, "torch.export", "ExportedProgram")
    if callable(model) and not is_program:
        from supple._torch.source import TorchSource

        return TorchSource(model, dynamic_shapes)
    if dynamic_shapes is not None:
        raise CompileError("dynamic_shapes is for modules and functions; this model has its own")
    if is_program or (is_path and Path(model).suffix.lower() == ".pt2"):
        from supple._torch.exported import ExportedSource

        return ExportedSource(model)
    if is_path and (advice := _NOT_MODELS.get(Path(model).suffix.lower())):
        raise CompileError(f"cannot compile {model}: {advice}")
    if is_path:
        return OnnxSource(Path(model))
    if _is_instance(model, "onnx", "ModelProto"):
        return OnnxSource(model.SerializeToString())
    raise CompileError(
        f"cannot compile a {type(model).__name__}: give a PyTorch module, a function, "
        "an exported program, an ONNX model or a path"
    )
