"""Finds the line of the user's model that is running."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import FrameType

import torch

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_PYTORCH, "nn", "modules")

_replayed_line: ContextVar[str | None] = ContextVar("replayed_line", default=None)


def is_users(path: str) -> bool:
    return not path.startswith((_OURS, _PYTORCH))


def user_line() -> str:
    return _replayed_line.get() or _most_telling(_running_lines(), "the model")


@contextlib.contextmanager
def replaying(stack_trace: str, otherwise: str) -> Iterator[None]:
    """Attributes what is recorded to the line that an exported node was traced from."""
    lines = re.findall(r'File "(.*)", line (\d+)', stack_trace)
    token = _replayed_line.set(_most_telling(reversed(lines), otherwise))
    try:
        yield
    finally:
        _replayed_line.reset(token)


def _running_lines() -> Iterator[tuple[str, object]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_run_model":
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _most_telling(innermost_first: Iterable[tuple[str, object]], otherwise: str) -> str:
    """The innermost line outside PyTorch or, in a model of PyTorch's layers alone, the layer's."""
    layer = None
    for path, line in innermost_first:
        if is_users(path):
            return _describe(path, line)
        if layer is None and path.startswith(_LAYERS):
            layer = _describe(path, line)
    return layer or otherwise


def _describe(path: str, line: object) -> str:
    # Saved modules hold these lines, so they must not give away the user's folders.
    return f"{os.path.basename(path)}:{line}"
