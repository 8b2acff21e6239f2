"""Finds the line of the user's model that is running."""

import os
import sys
from types import FrameType

import torch

_OURS = os.path.dirname(__file__)
_PYTORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_PYTORCH, "nn", "modules")


def user_line() -> str:
    """The innermost line outside PyTorch or, in a model of PyTorch's layers alone, the layer's."""
    frame: FrameType | None = sys._getframe(1)
    layer = None
    while frame is not None and frame.f_code.co_name != "_run_model":
        path = frame.f_code.co_filename
        if not path.startswith((_OURS, _PYTORCH)):
            return _describe(frame)
        if layer is None and path.startswith(_LAYERS):
            layer = frame
        frame = frame.f_back
    return _describe(layer) if layer else "the model"


def _describe(frame: FrameType) -> str:
    # Saved modules hold these lines, so they must not give away the user's folders.
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
